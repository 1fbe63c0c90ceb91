"""The routes, with their limits and errors."""

import asyncio
import hmac
from contextlib import nullcontext, suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

import nntrain
from nntrain.core.errors import InputError, spell_key
from nntrain.core.notices import collecting
from nntrain.model import Model
from nntrain.serving.services import service_for
from nntrain.serving.uploads import Row

MOST_BYTES, MOST_ROWS, MOST_EXPLAINED_ROWS = 32_000_000, 10_000, 1_000
_SMALL_BYTES, _SLOW_AT_ONCE, _PROBLEMS_LISTED = 8_000, 2, 10


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    rows: list[dict[str, Any]] = Field(min_length=1, max_length=MOST_ROWS)
    interval: float | None = Field(
        default=None, gt=0, lt=1, description="Adds bounds at this level."
    )
    explain: bool = Field(default=False, description="Adds each column's effect.")


class _RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def make_app(model: Model, token: str | None = None) -> FastAPI:
    """With a `token`, every route but /health wants it as a bearer token."""
    service = service_for(model)
    in_threads, slow_requests = 0, asyncio.Semaphore(_SLOW_AT_ONCE)
    app = FastAPI(title="nntrain", version=nntrain.__version__, openapi_url=None)

    def require_token(request: Request) -> None:
        given = request.headers.get("authorization", "") if token else ""
        if token and not hmac.compare_digest(given.encode("latin-1"), f"Bearer {token}".encode()):
            raise _RefusedError(401, "Send the server's token, as Authorization: Bearer TOKEN.")

    def answer(body: bytearray, question: Question | None) -> bytes:
        question = question or _parsed(body)
        try:
            with collecting() as found:
                rows = service.answer(question.rows, question.interval, question.explain)
        except InputError as error:
            raise _RefusedError(422, str(error)) from error
        return to_json({"predictions": rows, "notices": found}, inf_nan_mode="null")

    async def predict(request: Request) -> Response:
        nonlocal in_threads
        require_token(request)
        body = await _body(request)
        question = _parsed(body) if len(body) <= _SMALL_BYTES else None
        is_quick = (
            service.is_quick and question and len(question.rows) == 1 and not question.explain
        )
        # Handing one row to a thread takes longer than answering it, unless the model is in use.
        if is_quick and not in_threads:
            return _json(answer(body, question))
        async with nullcontext() if is_quick else slow_requests:
            in_threads += not is_quick
            try:
                return _json(await asyncio.to_thread(answer, body, question))
            finally:
                in_threads -= not is_quick

    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def openapi(request: Request) -> Response:
        require_token(request)
        return _json(to_json(app.openapi()))

    async def refuse(_: Request, error: Exception) -> Response:
        assert isinstance(error, _RefusedError)
        headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else None
        return Response(to_json({"detail": str(error)}), error.status, headers, "application/json")

    described = _operation(service.row_schema(), service.answer_schema())
    app.post("/predict", summary=model.task.describe(), openapi_extra=described)(predict)
    app.get("/health")(health)
    app.get("/openapi.json", include_in_schema=False)(openapi)
    app.add_exception_handler(_RefusedError, refuse)
    if token:
        app.openapi()["components"] = {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}
        }
        app.openapi()["paths"]["/predict"]["post"]["security"] = [{"token": []}]
    with suppress(InputError), collecting():  # The first answer loads the kernels.
        service.answer([service.example()], None, False)
    return app


async def _body(request: Request) -> bytearray:
    body, promised = bytearray(), int(request.headers.get("content-length", 0))
    with suppress(ClientDisconnect):
        async for piece in request.stream():
            body += piece
            if max(promised, len(body)) > MOST_BYTES:
                raise _RefusedError(413, f"The body is past {MOST_BYTES:,} bytes. Send fewer rows.")
    return body


def _parsed(body: bytearray) -> Question:
    try:
        question = Question.model_validate_json(body)
    except ValidationError as error:
        problems = error.errors(include_input=False)[:_PROBLEMS_LISTED]
        lines = (f"{spell_key(own['loc']) or 'The body'}: {own['msg']}." for own in problems)
        form = 'A request looks like {"rows": [{"COLUMN": VALUE}]}.'
        raise _RefusedError(422, "\n".join([*lines, form])) from None
    if question.explain and len(question.rows) > MOST_EXPLAINED_ROWS:
        raise _RefusedError(
            422, f"At most {MOST_EXPLAINED_ROWS:,} rows are explained at once. Send fewer."
        )
    return question


def _json(content: bytes) -> Response:
    return Response(content, media_type="application/json")


def _operation(row: Row, answer: Row) -> dict[str, Any]:
    """The OpenAPI description of /predict."""

    def content(description: str, **properties: Any) -> dict[str, Any]:
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    question = Question.model_json_schema()
    question["properties"]["rows"]["items"] = row
    texts = {"type": "array", "items": {"type": "string"}}
    errors = {
        "401": "The token is wrong.",
        "413": "The body is too large.",
        "422": "A row or an option is wrong.",
    }
    responses = {
        status: content(text, detail={"type": "string"}) for status, text in errors.items()
    }
    responses["200"] = content(
        "An answer for each row.", predictions={"type": "array", "items": answer}, notices=texts
    )
    body = {"required": True, "content": {"application/json": {"schema": question}}}
    return {"requestBody": body, "responses": responses}
