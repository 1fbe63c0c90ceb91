"""What users are told about mistakes in their own layers and losses."""

from bdb import BdbQuit
from pathlib import Path

import numpy as np
import pytest

from nntrain import JobError
from nntrain.gradcheck import check_everything, check_layer, check_loss
from nntrain.layers import (
    Activation,
    Layer,
    Param,
    Plan,
    weights,
)
from nntrain.losses import Loss
from support import CUBE, ROOT, fit, write

MLP = ROOT / "configs" / "mlp.yaml"
HIDDEN = [{"type": "dense", "units": 16}, "tanh"]


class Squash(Layer):
    def forward(self, x, y, own):
        y[...] = (1 + np.tanh(x / 2)) / 2

    def backward(self, x, y, dy, dx, own):
        dx[...] = dy * y * (1 - y)


WIDENING = """\
import numpy as np
from nntrain.layers import Plan, ReLU

class Widening(ReLU):
    def plan(self, shape):
        return Plan((2 * shape[0],))

    def forward(self, x, y, own):
        y[...] = np.maximum(np.hstack([x, -x]), 0)
"""


def test_an_inherited_pass_that_cannot_work_is_blamed_on_the_subclass(cli):
    arguments = "--plugin", write("w.py", WIDENING), "--set", "model.1=widening"
    assert "w.py:4: Widening inherits backward" in cli("train", MLP, *arguments, status=1).err


@pytest.mark.parametrize(
    "error", ["KeyError", "OSError", "FloatingPointError", "SystemExit", "ValueError"]
)
@pytest.mark.parametrize("method", ["plan", "forward", "backward"])
def test_any_exception_in_a_plugin_gets_its_file_and_line(cli, method, error):
    plugin = write("cube.py", f"{CUBE}\n    def {method}(self, *_):\n        raise {error}('no')\n")
    refusal = (method, error) == ("plan", "ValueError")
    arguments = "train", MLP, "--plugin", plugin, "--set", "model.1=cube"
    assert "cube.py:12" in cli(*arguments, status=2 if refusal else 1).err


def test_training_stops_for_a_wrong_gradient_unless_it_is_meant(cli):
    wrong = CUBE.replace("3 * x * x", "x * x")
    arguments = "train", MLP, "--set", "model.4=cube", "--set", "training.epochs=1", "--plugin"
    said = cli(*arguments, write("wrong.py", wrong), status=1).err
    assert "wrong.py:4: Cube, as model[4], fails" in said
    assert "3 times too small" in said
    assert not Path("runs").exists()
    cli(*arguments, write("meant.py", f"{wrong}\n    approximate_gradient = True\n"))


def test_a_gradient_that_training_never_uses_is_not_asked_for():
    class Rounded(Layer):
        def forward(self, x, y, own):
            y[...] = np.round(x)

        def backward(self, x, y, dy, dx, own):
            pass

    fit(model=[Rounded(), "dense"])
    with pytest.raises(JobError, match="dx is never written"):
        fit(model=[*HIDDEN, Rounded(), "dense"])


class Capped(Activation):
    def value(self, x):
        return np.clip(x, 0, 6)

    def derivative(self, x, y):
        return x > 0


def test_a_derivative_that_is_wrong_only_for_larger_inputs_is_caught():
    assert "not for larger ones" in check_layer(Capped(), (7,)).detail
    with pytest.raises(JobError, match=r"Capped, as model\[2\], fails"):
        fit(model=[*HIDDEN, Capped(), "dense"])


def test_a_guard_against_overflow_is_not_called_wrong():
    class Guarded(Squash):
        def forward(self, x, y, own):
            super().forward(np.clip(x, -10, 10), y, own)

    assert check_layer(Guarded(), (7,)).status == "pass"


def test_a_fault_in_inference_alone_is_named():
    class Halved(Layer):
        def forward(self, x, y, own):
            y[...] = x if own.training else x / 2

        def backward(self, x, y, dy, dx, own):
            dx[...] = dy

    assert "right in training, but not in inference" in check_layer(Halved(), (3,)).detail


def test_training_warns_of_a_gradient_that_it_cannot_check(caplog):
    class Unseeded(Squash):
        def forward(self, x, y, own):
            super().forward(x + np.random.default_rng().random(x.shape), y, own)

    fit(model=[*HIDDEN, Unseeded(), "dense"])
    assert "could not have its gradient checked. Forward does not give the same" in caplog.text


@pytest.mark.parametrize("name", ["mask", "_mask"])
def test_a_layer_that_keeps_a_value_on_itself_is_told_where_to_keep_it(name):
    class Caching(Squash):
        def forward(self, x, y, own):
            setattr(self, name, x > 0)

    assert f"Keep what backward needs in own.{name}" in check_layer(Caching(), (3,)).detail


@pytest.mark.parametrize("arrays", [{"params": {"a": Param(3)}}, {"scratch": {"a": 3}}])
def test_a_shape_without_its_comma_gets_its_line(arrays):
    class Commaless(Squash):
        def plan(self, shape):
            return Plan(shape, **arrays)

    with pytest.raises(JobError, match=r"test_own_mistakes.py:\d+: .* a needs a shape"):
        fit(model=[Commaless(), "dense"])


def test_a_loss_after_a_softmax_is_checked_on_probabilities():
    class Clipped(Loss):
        def measure(self, y, target, losses, dy):
            p = np.clip(y, 1e-7, 1)
            losses[...] = -(target * np.log(p)).sum(axis=1)
            dy[...] = -target / p

    assert "right for outputs between 0 and 1" in check_loss(Clipped()).detail
    fit(model=["dense", "softmax"], loss=Clipped())


def test_leaving_the_debugger_stops_the_check():
    class Left(Squash):
        def forward(self, x, y, own):
            raise BdbQuit

    with pytest.raises(KeyboardInterrupt):
        check_layer(Left(), (3,))


class Affine(Layer):
    mistake: str = ""
    units: int = 4

    def plan(self, shape):
        params = {"w": weights((shape[-1], self.units)), "b": Param((self.units,))}
        return Plan((self.units,), params, {"seen": Param((1,))})

    def forward(self, x, y, own):
        if self.mistake == "returns":
            return x @ own.w + own.b
        if self.mistake == "rebinds state":
            own.seen = own.seen + 1
        y[...] = x @ own.w + own.b
        return None

    def backward(self, x, y, dy, dx, own):
        dw, mistake = x.T @ dy, self.mistake
        own.grad.b[...] = dy.mean(axis=0) if mistake == "mean" else dy.sum(axis=0)
        if mistake == "adds":
            own.grad.w += dw
        elif mistake == "transposed":
            own.grad.w[...] = (dy.T @ x).reshape(own.w.shape)
        else:
            own.grad.w[...] = {"sign": -1, "twice": 2, "rows": len(x)}.get(mistake, 1) * dw
        if mistake == "rebinds":
            dx = dy @ own.w.T
        elif mistake == "part":
            dx[1:] = (dy @ own.w.T)[1:]
        else:
            dx[...] = dy @ (own.w if mistake == "no transpose" else own.w.T)


@pytest.mark.parametrize("width", [4, 50])
@pytest.mark.parametrize(
    ("mistake", "failing", "words"),
    [
        ("sign", ["w"], "own.grad.w has the wrong sign."),
        ("twice", ["w"], "2 times too large"),
        ("mean", ["b"], "own.grad.b is divided by the batch size"),
        ("rows", ["w"], "own.grad.w is multiplied by the batch size"),
        ("transposed", ["w"], "own.grad.w is transposed."),
        ("no transpose", ["dx"], "would be right if backward used the transpose of w"),
        ("rebinds", ["dx"], "w and b pass; dx fails.\ndx is never written."),
        ("part", ["dx"], "Part of dx is never written"),
        ("adds", ["w"], "own.grad.w is added to"),
        ("returns", [], "y is never written"),
        ("rebinds state", [], "own.seen = ... replaces"),
    ],
)
def test_gradcheck_names_the_mistake(mistake, failing, words, width):
    check = check_layer(Affine(mistake=mistake, units=width), (width,))
    assert check.status == "fail"
    assert [tensor.name for tensor in check.tensors if tensor.status == "fail"] == failing
    assert words in check.detail


def test_a_transpose_is_seen_in_a_matrix_that_is_not_square():
    assert "is transposed" in check_layer(Affine(mistake="transposed"), (6,)).detail


def test_a_loss_that_takes_the_mean_itself_is_told_so():
    class Averaging(Loss):
        def measure(self, y, target, losses, dy):
            losses[...] = ((y - target) ** 2).sum(axis=1)
            dy[...] = 2 * (y - target) / len(y)

    assert "dy is divided by the batch size" in check_loss(Averaging()).detail
    with pytest.raises(JobError, match="Averaging, as the loss, fails"):
        fit(model=["dense", "softmax"], loss=Averaging())


def test_a_bare_check_finds_a_shape_that_the_layer_takes():
    class OverSteps(Layer):
        def plan(self, shape):
            _length, channels = shape
            return Plan((channels,))

        def forward(self, x, y, own):
            y[...] = x.sum(axis=1)

        def backward(self, x, y, dy, dx, own):
            dx[...] = dy[:, None]

    for kind in (OverSteps, Affine):
        (check,) = check_everything((kind,), only=kind.__name__)
        assert check.status == "pass", check.detail


def test_plugins_come_first_and_only_picks_one(cli):
    plugin = "--plugin", write("cube.py", CUBE)
    assert cli("gradcheck", *plugin, "--json").json["checks"][0]["name"] == "Cube"
    (check,) = cli("gradcheck", "--only", "BatchNorm", "--json").json["checks"]
    assert [tensor["name"] for tensor in check["tensors"]] == ["scale", "shift", "dx"]
    assert all(tensor["status"] == "pass" for tensor in check["tensors"])
    assert len(cli("gradcheck", MLP, "--only", "relu", "--json").json["checks"]) == 2
    assert 'Did you mean "dense"' in cli("gradcheck", "--only", "dens", status=2).err


def test_a_layer_that_casts_to_float32_is_not_called_wrong():
    class Casting(Squash):
        def forward(self, x, y, own):
            super().forward(x.astype(np.float32), y, own)

    assert "It computes in float32" in check_layer(Casting(), (4,)).detail
    fit(model=[*HIDDEN, Casting(), "dense"])
