"""Downloads, from a hub of the test's own."""

import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from checkpoints import checkpoint
from support import reviews, write

COMMIT = "c0ffee" + "0" * 34


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(f"{self.command} {self.path}")
        path = Path("served", self.path.split("/", 5)[-1])
        content = path.read_bytes() if path.is_file() else b""
        self.send_response(200 if content else 404)
        if not content and "Pooling" not in self.path:  # Mirrors give no code.
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", sha256(content).hexdigest())
        is_cut = self.server.cuts and self.command == "GET" and path.suffix == ".safetensors"
        self.send_header("Content-Length", str(len(content[:100] if is_cut else content)))
        self.end_headers()
        return content[:100] if is_cut else content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    checkpoint("bert", "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.cuts = [], False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def run(hub, *arguments):
    settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"}
    env = os.environ | settings | {"NO_PROXY": "127.0.0.1"}
    command = [sys.executable, "-m", "nntrain", *arguments, "--engine", "numpy"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_a_download_that_is_cut_off_then_whole_and_then_cached(hub):
    reviews().to_csv("t.csv", index=False)
    model = [{"type": "pretrained", "name": "own/tiny"}, "dense"]
    write("c.yaml", yaml.dump({"data": {"train": "t.csv", "target": "y"}, "model": model}))
    hub.cuts = True
    cut = run(hub, "train", "c.yaml", "--out", "run")
    assert cut.returncode == 2
    assert "model.safetensors could not be downloaded" in " ".join(cut.stderr.split())
    assert not Path("run").exists()

    hub.cuts = False
    assert run(hub, "train", "c.yaml", "--out", "run").returncode == 0
    recorded = yaml.safe_load(Path("run/config.yaml").read_text())["model"][0]
    assert recorded["revision"] == COMMIT
    assert recorded["checksum"] == sha256(Path("served/model.safetensors").read_bytes()).hexdigest()
    assert all(" /own/tiny/resolve/" in request for request in hub.requests)

    hub.requests.clear()
    assert run(hub, "train", "run/config.yaml", "--out", "again").returncode == 0
    assert all("Pooling" in request for request in hub.requests)
