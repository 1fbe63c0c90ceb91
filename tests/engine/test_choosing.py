"""Which engine runs, and which twins it trusts."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nntrain
from nntrain import InputError, Network
from nntrain.engine import edits, selftest
from nntrain.engine.kernels import Kernel
from nntrain.engine.products import multiply
from nntrain.layers import Dense, Param, ReLU, Sequence
from nntrain.layers.softmax import softmax
from nntrain.optimizers import Adam
from support import CUBE, PENGUINS, ROOT, config, fit, weights_of, write

MLP, CNN = (ROOT / "configs" / f"{name}.yaml" for name in ("mlp", "cnn"))


@pytest.fixture
def without_kernels(monkeypatch):
    monkeypatch.setattr(Kernel, "compiled", property(lambda _: pytest.fail("A kernel ran.")))


@pytest.mark.parametrize("example", [MLP, CNN])
def test_the_numpy_engine_learns_as_well_and_either_opens_the_others_model(cli, example):
    for engine, other in (("fast", "numpy"), ("numpy", "fast")):
        cli("train", example, "--set", "training.epochs=8", "--engine", engine, "--out", engine)
        scores = [cli("eval", engine, "--engine", one, "--json").json for one in (engine, other)]
        assert scores[0]["accuracy"] > 0.95
        assert scores[0]["log_loss"] == pytest.approx(scores[1]["log_loss"], rel=1e-4)


def test_every_command_runs_without_kernels(cli, without_kernels):
    numpy, short = ("--engine", "numpy"), ("--set", "training.epochs=1")
    cli("train", PENGUINS, "--target", "sex", "--set", "data.missing=NA", *short, *numpy)
    cli("train", CNN, *short, "--set", "optimizer.clip_norm=1", "--out", "run", *numpy)
    cli("train", "--resume", "run")
    cli("eval", "run", *numpy)
    cli("predict", "run", ROOT / "data" / "digits.test.csv", *numpy)
    cli("export", "run", "--out", "m.onnx", *numpy)
    cli("report", "runs/penguins-1", *numpy)
    cli("gradcheck", MLP, *numpy)
    assert "the NumPy engine is in use" in cli("profile", MLP, *numpy).out


def test_if_the_self_test_fails_it_says_so_and_numpy_is_used(monkeypatch, caplog, without_kernels):
    def broken(test):
        raise AttributeError("Numba has changed")

    monkeypatch.setattr(selftest, "_passes_once", broken)
    monkeypatch.setattr(selftest, "_fast_engine_works", selftest._fast_engine_works.__wrapped__)
    model = nntrain.train(MLP, settings={"training.epochs": 1}, save=False)
    assert model.members[0].network.engine == "numpy"
    assert "failed its self-test (AttributeError: Numba has changed)" in caplog.text


def test_the_self_test_passes_and_is_run_only_once_for_each_install(monkeypatch, tmp_path):
    assert selftest._tapes_work()
    monkeypatch.setattr("nntrain.engine.compiler.cache_folder", lambda: tmp_path)
    verdicts = [True, True, False]
    assert [selftest._passes_once(verdicts.pop) for _ in range(3)] == [False, True, True]
    monkeypatch.setattr(selftest, "_installation", lambda: b"another")
    assert selftest._passes_once(verdicts.pop)
    assert not verdicts


def test_the_self_test_notices_wrong_results(monkeypatch, caplog):
    monkeypatch.setattr("nntrain.engine.compiler.cache_folder", lambda: None)
    monkeypatch.setattr(selftest, "multiply", lambda a, b, out: multiply(b, a, out))
    assert not selftest._fast_engine_works.__wrapped__()
    assert "it gave wrong results" in caplog.text


def test_the_twins_are_recorded_as_tested_on_the_current_layers():
    recorded = json.loads(edits.RECORD.read_text())
    assert recorded == edits.current_digests(), "Run: python -m nntrain.engine.edits"


def test_the_numpy_engine_runs_the_last_softmax_too(monkeypatch):
    calls = []
    monkeypatch.setattr("nntrain.layers.softmax.softmax", lambda x: calls.append(1) or softmax(x))
    fit(model=["dense", "softmax"])
    assert not calls
    nntrain.train(config(model=["dense", "softmax"]), save=False, engine="numpy")
    assert calls


def test_an_optimizer_that_is_not_elementwise_runs_in_numpy(monkeypatch):
    def normalised(self, w, g, moments, lr, t):
        return w - lr * g / np.linalg.norm(g), *moments

    monkeypatch.setattr(Adam, "update", normalised)
    fast, plain = (nntrain.train(config(), save=False, engine=e) for e in ("fast", "numpy"))
    np.testing.assert_allclose(weights_of(fast), weights_of(plain), atol=1e-4)


def test_an_unknown_engine_is_refused():
    with pytest.raises(InputError, match='"fast" or "numpy"'):
        Network(ReLU(), (3,), engine="Numpy")


def test_profile_says_what_is_slow_and_why(cli):
    arguments = "profile", MLP, "--plugin", write("cube.py", CUBE), "--set", "model.4=cube"
    parts = cli(*arguments, "--json").json["parts"]
    assert [part["what"] for part in parts if not part["fast"]] == ["Cube"]
    assert "Cube runs in NumPy: it has no twin" in cli(*arguments).out


def test_a_replaced_method_takes_effect_on_every_call(monkeypatch):
    monkeypatch.setattr(Dense, "forward", lambda self, x, y, own: y.fill(7))
    net = Network([Dense(units=2), ReLU()], (3,))
    assert all((net.forward(np.ones((1, 3))) == 7).all() for _ in range(20))


def test_an_edit_to_a_built_in_layer_takes_effect_and_gradcheck_reports_it():
    shutil.copytree(ROOT / "nntrain", "nntrain")
    source = Path("nntrain/layers/dense.py").read_text()
    line = "y[...] = x @ own.weight\n"
    write("nntrain/layers/dense.py", source.replace(line, f"{line}        y[x[:, 0] > 9] = 5\n"))
    script = (
        "import nntrain, nntrain.cli; from nntrain.layers import Dense, ReLU\n"
        "net = nntrain.Network([Dense(units=1), ReLU()], (1,))\n"
        "print({net.forward([[10]]).item() for _ in range(20)})\n"
        "nntrain.cli.main(['gradcheck', '--only', 'dense'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("{5.0}")
    assert "The code of dense has been changed" in done.stderr
    assert "Its fast twin no longer agrees with it: y differs" in done.stdout
    assert done.returncode == 1


def test_a_twin_never_gets_arrays_that_differ_from_its_plan():
    class Cropping(Sequence):
        def forward(self, x, y, own):
            y[...] = own.parts[0].forward(x[:, :2])

    with pytest.raises(nntrain.JobError, match=r"dense needs x of shape \(4, 3\), not \(4, 2\)"):
        Network(Cropping(layers=[Dense(units=2)]), (3,)).forward(np.ones((4, 3)))


def test_a_block_of_ones_own_gives_the_same_under_both_engines():
    class Scaled(Sequence):
        def plan(self, shape):
            return replace(super().plan(shape), params={"g": Param(shape, 2.0)})

        def forward(self, x, y, own):
            y[...] = own.parts[0].forward(x * own.g.astype(float))[:, ::-1]

        def backward(self, x, y, dy, dx, own):
            own.grad.g[...] = (x * own.parts[0].backward(x * own.g, dy[:, ::-1])).sum(axis=0)
            dx[...] = own.g * own.parts[0].dx

    given = config(model=[Scaled(layers=[Dense(units=4)]), "dense"])
    fast, plain = (nntrain.train(given, save=False, engine=e) for e in ("fast", "numpy"))
    np.testing.assert_allclose(weights_of(fast), weights_of(plain), atol=1e-4)
    assert (fast.members[0].network.params["0.g"] != 2).all()
