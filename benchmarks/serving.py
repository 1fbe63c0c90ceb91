"""Requests of one row each, to `nntrain serve` and to a plain FastAPI wrapper round scikit-learn.

    python benchmarks/serving.py TRAIN.csv TARGET [--ignore COL] [--requests N]

Eight clients each send their next request when the last is answered. They run on the same machine,
in one process. The two servers take turns, and medians are shown.
"""

import argparse
import asyncio
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import nntrain

CLIENTS, ROUNDS = 8, 5
HEAD = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def serve_pipeline(frame, target, port):
    import uvicorn
    from fastapi import FastAPI
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    y = frame.pop(target)
    pipeline, app = (
        make_pipeline(columns, MLPClassifier(early_stopping=True)).fit(frame, y),
        FastAPI(),
    )

    @app.post("/predict")
    def predict(body: dict):
        return {"predictions": pipeline.predict_proba(pd.DataFrame(body["rows"])).tolist()}

    uvicorn.run(app, port=port, log_level="warning")


async def load(port, bodies):
    """Returns each request's seconds."""
    seconds = []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in bodies:
            began = time.perf_counter()
            head = f"{HEAD}Content-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
            answer = (await reader.readuntil(b"\r\n\r\n")).lower()
            content = await reader.readexactly(int(answer.split(b"content-length:")[1].split()[0]))
            if answer.split()[1] != b"200":
                raise RuntimeError(content)
            seconds.append(time.perf_counter() - began)
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return seconds


def measured(port, bodies, count):
    began = time.perf_counter()
    seconds = asyncio.run(load(port, islice(bodies, count)))
    return count / (time.perf_counter() - began), 1000 * np.quantile(seconds, 0.99)


def started(stack, command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = stack.enter_context(subprocess.Popen([sys.executable, *command, "--port", str(port)]))
    stack.callback(process.terminate)
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return psutil.Process(process.pid), port
        time.sleep(0.2)
    sys.exit("A server did not start.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("target")
    parser.add_argument("--ignore", action="append", default=[])
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--port", type=int, help="Only serve the scikit-learn pipeline, here.")
    arguments = parser.parse_args()
    frame = pd.read_csv(arguments.train, skipinitialspace=True).drop(columns=arguments.ignore)
    if arguments.port:
        serve_pipeline(frame, arguments.target, arguments.port)
        return
    rows = json.loads(frame.drop(columns=arguments.target).to_json(orient="records"))
    bodies = cycle([json.dumps({"rows": [row]}).encode() for row in rows])
    with ExitStack() as stack:
        run = Path(stack.enter_context(tempfile.TemporaryDirectory()), "run")
        nntrain.train(arguments.train, target=arguments.target, ignore=arguments.ignore, out=run)
        process, port = started(stack, ["-m", "nntrain", "serve", str(run)])
        _, peer_port = started(stack, sys.argv)
        ours, theirs, megabytes = [], [], []
        for _ in range(ROUNDS):
            ours.append(measured(port, bodies, arguments.requests // ROUNDS))
            megabytes.append(round(process.memory_info().rss / 1e6))
            theirs.append(measured(peer_port, bodies, 500))
    for name, rounds in ("nntrain", ours), ("scikit-learn", theirs):
        rate, slow = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name}: {rate:,.0f} requests a second, and 99% within {slow:.1f} ms")
    print(f"nntrain's memory after each fifth of {arguments.requests:,} requests: {megabytes} MB")


if __name__ == "__main__":
    main()
