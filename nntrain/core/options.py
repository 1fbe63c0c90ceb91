"""Options are declared once, as fields: validation, help, JSON Schema and docs follow from that."""

import inspect
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError, core_schema

from nntrain.core.errors import Key, SettingError
from nntrain.core.wording import quoted, suggest

Problem = tuple[Key, str]


def option(default: Any, description: str, **limits: Any) -> Any:
    """Declare an option. A default of `...` makes it required; limits are `gt`, `le` and so on."""
    return Field(default, description=description, **limits)


class Options(BaseModel):
    """A frozen set of options that refuses unknown keys, and reports all problems at once."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="wrap")
    @classmethod
    def _check_keys(cls, given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if not isinstance(given, dict):
            return handler(given)
        fields = cls.model_fields
        problems: list[Problem] = []
        for key, value in given.items():
            if key not in fields:
                problems.append(((str(key),), f"is not an option. {suggest(str(key), fields)}"))
            elif isinstance(value, bool) and not re.search(
                "bool|str|Any", str(fields[key].annotation)
            ):
                problems.append(((key,), f"must be a number, but is {str(value).lower()}."))
        try:
            options = handler({key: value for key, value in given.items() if key in fields})
        except ValidationError as error:
            problems += problems_in(error)
        if problems:
            raise _refusal(problems)
        return options


class Choice(Options):
    """One of a family, such as the layers, that a config picks by `type`."""

    family: ClassVar[str]
    default_type: ClassVar[str | None] = None
    listed: ClassVar[bool] = True
    """False for what only the builder makes."""

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("nntrain.")

    @classmethod
    def type_name(cls) -> str:
        if not cls.is_built_in():
            return cls.__name__
        return re.sub(
            "(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z]{3})(?=[A-Z][a-z])", "_", cls.__name__
        ).lower()

    @classmethod
    def known(cls, plugins: Iterable[type[Choice]] = ()) -> dict[str, type[Self]]:
        """Every member of the family by its folded name. A plugin takes a built-in's place."""
        built_in = [kind for kind in _descendants(cls) if kind.is_built_in() and kind.listed]
        kinds: list[Any] = [*built_in, *plugins]
        return {
            fold_name(kind.__name__): kind
            for kind in kinds
            if issubclass(kind, cls) and not inspect.isabstract(kind)
        }

    @classmethod
    def named(cls, name: str, plugins: Iterable[type[Choice]] = ()) -> type[Self]:
        known = cls.known(plugins)
        if fold_name(name) not in known:
            hint = suggest(name, [kind.type_name() for kind in known.values()])
            if cls.family in ("layer", "loss"):
                hint += " For one of your own, add --plugin FILE.py."
            raise SettingError(f"{quoted(name)} is not a known {cls.family}. {hint}")
        return known[fold_name(name)]

    @classmethod
    def field(cls) -> GetPydanticSchema:
        """Annotates a field that holds one of this family: a bare name, or a mapping."""

        def parse(given: Any, info: ValidationInfo) -> Choice:
            if isinstance(given, cls):
                return given
            settings = dict(given) if isinstance(given, dict) else {"type": given}
            name = settings.pop("type", cls.default_type)
            if not isinstance(name, str):
                example = next(iter(cls.known().values())).type_name()
                raise ValueError(f'needs a type: write "{example}" or {{type: {example}, ...}}.')
            kind = cls.named(name, info.context or ())
            return kind.model_validate(settings, context=info.context)

        return GetPydanticSchema(
            lambda _type, _handler: core_schema.with_info_plain_validator_function(
                parse,
                serialization=core_schema.plain_serializer_function_ser_schema(
                    lambda choice, info: choice.spec(info.exclude_defaults), info_arg=True
                ),
            ),
            lambda _schema, _handler: {"family": cls.family},
        )

    def spec(self, exclude_defaults: bool = False) -> dict[str, Any]:
        """This choice as a config writes it."""
        options = self.model_dump(mode="json", exclude_defaults=exclude_defaults)
        return {"type": self.type_name(), **options}


def fold_name(name: str) -> str:
    """Names match whatever their case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name).casefold()


def problems_in(error: ValidationError) -> list[Problem]:
    problems = []
    for details in error.errors():
        if details["type"] == "too_short" and details["input"]:
            continue  # Its items were refused, and each has its own message.
        cause = details.get("ctx", {}).get("error")
        if isinstance(cause, SettingError):
            problems.append(((*details["loc"], *cause.key), cause.message))
        else:
            problems.append((details["loc"], _plain_words(details)))
    return problems


def one_message(message: str) -> WrapValidator:
    """For a field of several forms: says `message`, where pydantic would fault each form."""

    def validate(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(given)
        except ValueError:
            raise ValueError(message) from None

    return WrapValidator(validate)


Size = Annotated[
    PositiveInt | tuple[PositiveInt, PositiveInt],
    one_message("must be a positive whole number, or [height, width]."),
]


def one_or_many(given: Any) -> Any:
    """Lets a list of one be written as its only item."""
    return given if isinstance(given, list | tuple) else [given]


def _plain_words(details: ErrorDetails) -> str:
    kind, given = details["type"], details["input"]
    if kind == "problem":
        return details["msg"]
    if kind == "missing":
        return "is required. Add it."
    if kind in ("value_error", "assertion_error"):
        return str(details["ctx"]["error"])
    rule = _RULES.get(kind) or re.sub(r"^\w+ should", "must", details["msg"]).replace("'", "")
    if isinstance(given, dict | list | tuple):
        found = "empty" if not given else "a mapping" if isinstance(given, dict) else "a list"
    else:
        found = "empty" if given is None else quoted(given)
    return f"{rule.removesuffix(', not 0').replace(' after validation', '')}, but is {found}."


_RULES = {
    **dict.fromkeys(["int_parsing", "int_type", "int_from_float"], "must be a whole number"),
    **dict.fromkeys(["float_parsing", "float_type"], "must be a number"),
    **dict.fromkeys(["bool_parsing", "bool_type"], "must be true or false"),
    **dict.fromkeys(["model_type", "dict_type"], "must be a mapping of keys to values"),
    **dict.fromkeys(["tuple_type", "list_type"], "must be a list"),
    "string_type": "must be a name",
}


def _refusal(problems: list[Problem]) -> ValidationError:
    details = [
        InitErrorDetails(
            type=PydanticCustomError("problem", "{text}", {"text": text}), loc=key, input=None
        )
        for key, text in problems
    ]
    return ValidationError.from_exception_data("options", details, hide_input=True)


def _descendants(base: type[Any]) -> Iterator[Any]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)


def same_name(name: str, names: Collection[str]) -> str | None:
    """`name` if it is among `names`, or else the only one that `fold_name` matches with it."""
    if name.strip() in names:
        return name.strip()
    alike = [own for own in names if fold_name(own) == fold_name(name)]
    return alike[0] if len(alike) == 1 else None


def height_and_width(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size
