"""The real server, on loopback."""

import base64
import io
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nntrain
from nntrain.core.notices import collecting
from nntrain.serving.app import MOST_BYTES, MOST_ROWS
from nntrain.serving.services import service_for
from support import PENGUINS, blobs, fit, reviews, save_bars, write


@contextmanager
def serving(**environment):
    command = [sys.executable, "-m", "nntrain", "serve", "run", "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as server:
        try:
            port = next(
                found[1] for line in server.stderr if (found := re.search(r"127.0.0.1:(\d+)", line))
            )
            with closing(HTTPConnection("127.0.0.1", int(port))) as connection:
                yield server, connection
        finally:
            server.kill()


def ask(connection, body=None, path="/predict", **headers):
    content = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, content, headers)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def penguins():
    (frame := pd.read_csv(PENGUINS)).to_csv("t.csv", index=False)
    rows = json.loads(frame.to_json(orient="records"))
    return fit("t.csv", {"target": "body_mass_g"}, out="run"), rows


def test_a_table_model(cli):
    _, rows = penguins()
    expected = pd.read_csv(
        io.StringIO(cli("predict", "run", "t.csv", "--interval", 0.8, "--explain").out)
    )
    with serving() as (server, connection):
        assert ask(connection, path="/health") == (200, {"status": "ok"})
        assert "bill_length_mm" in json.dumps(ask(connection, path="/openapi.json")[1])
        _, answer = ask(connection, {"rows": rows, "interval": 0.8, "explain": True})
        pd.testing.assert_frame_equal(pd.DataFrame(answer["predictions"]), expected, atol=0.01)
        for index in 0, 1, 2, 0:
            (alone,) = ask(connection, {"rows": [rows[index]]})[1]["predictions"]
            assert alone["prediction"] == pytest.approx(expected.prediction[index], rel=1e-5)

        for _ in range(2):
            assert (
                "Atlantis"
                in ask(connection, {"rows": [rows[0] | {"island": "Atlantis"}]})[1]["notices"][0]
            )
        assert ask(connection, {"rows": rows[:1]})[1]["notices"] == []
        for bad in (
            rows[1] | {"year": "soon"},
            rows[1] | {"year": True},
            {name: rows[1][name] for name in list(rows[1])[:-1]},
        ):
            status, answer = ask(connection, {"rows": [rows[0], bad]})
            assert (status, 'row 2: column "year"' in answer["detail"]) == (422, True)
        for body in (
            b"{",
            {"rows": []},
            {"rows": [{}] * (MOST_ROWS + 1)},
            {"rows": rows, "interval": 2},
        ):
            assert ask(connection, body)[0] == 422
        assert ask(connection, b" " * (MOST_BYTES + 1))[0] == 413
        connection.close()

        body = json.dumps({"rows": rows}).encode()
        connection.putrequest("POST", "/predict")
        connection.putheader("Content-Length", len(body))
        connection.endheaders(body[:100])
        with closing(HTTPConnection(connection.host, connection.port)) as other:
            ask(other, path="/health")  # By now the server has the first request's start.
        server.send_signal(signal.SIGTERM)
        time.sleep(0.3)
        connection.send(body[100:])
        assert len(json.loads(connection.getresponse().read())["predictions"]) == len(rows)
        assert server.wait() == 0


def test_the_token(cli):
    fit(out="run")
    assert "NNTRAIN_TOKEN" in cli("serve", "run", "--host", "0.0.0.0", status=2).err
    with serving(NNTRAIN_TOKEN="a long secret") as (_, connection):
        body = {"rows": [{"x": [0] * 5}]}
        assert (
            ask(connection, body)[0] == ask(connection, body, Authorization="Bearer no")[0] == 401
        )
        assert ask(connection, path="/openapi.json")[0] == 401
        assert ask(connection, body, Authorization="Bearer a long secret")[0] == 200


def test_a_remembered_row_is_read_as_a_new_one():
    model, rows = penguins()
    service = service_for(model)
    cells = st.sampled_from(
        [None, True, 1, 1.0, 2008, 2008.0, "2008", "2,008", 45.5, "NA", "male", [1], 10**400]
    )

    def reader(rows):
        return list(model.chunks(rows, labelled=False))

    def outcome(read, row):
        with collecting() as notices:
            try:
                return str(next(iter(read([row]))).x), notices
            except nntrain.InputError as error:
                return str(error)

    @given(
        st.lists(
            st.dictionaries(st.sampled_from(["year", "sex", "bill_length_mm"]), cells), max_size=8
        )
    )
    def agree(changes):
        for row in (rows[0] | change for change in changes):
            assert outcome(service.read, row) == outcome(reader, row)

    agree()


@pytest.mark.parametrize("in_table", [False, True])
def test_images_come_as_bytes_and_never_as_paths(in_table):
    frame = save_bars("bars").rename(columns={"file": "image"})
    model = fit(*((frame, {"target": "y"}) if in_table else ["bars"]), model=["flatten", "dense"])
    service, path = service_for(model), Path(frame.image[1]).absolute()
    good = {"image": base64.b64encode(path.read_bytes()).decode()}
    (found,) = service.answer([good], None, False)
    assert found["probability_upright"] == pytest.approx(model.predict_proba([str(path)])[0, 1])
    for bad in (
        {"image": str(path)},
        {"IMAGE": str(path)},
        {"image": "AAAA"},
        {"image": [str(path)]},
    ):
        with pytest.raises(nntrain.InputError, match='row 2: column "image"'):
            service.answer([good, bad], None, False)


def test_arrays_text_and_language():
    model, (x, _) = fit(), blobs(2)
    found = service_for(model).answer([{"x": row} for row in x.tolist()], None, True)
    np.testing.assert_allclose(
        [row["probability_0"] for row in found], model.predict_proba(x)[:, 0], rtol=1e-5
    )
    with pytest.raises(nntrain.InputError, match='row 1: column "x"'):
        service_for(model).answer([{"x": "t.npy"}], None, False)

    model = nntrain.train(reviews(), target="y", save=False)
    assert (
        service_for(model).answer([{"review": "a great film"}], None, False)[0]["prediction"]
        == "yes"
    )

    stack = [{"type": "embedding", "units": 8}, "dense"]
    model = fit(write("t.txt", " ".join(reviews().review)), model=stack)
    (found,) = service_for(model).answer([{"prompt": "the", "length": 9, "seed": 1}], None, False)
    assert found["text"] == model.generate("the", 9, seed=1)
