"""Layers that users write, as the manual describes them."""

from bdb import BdbQuit
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import nntrain
from nntrain import InputError, JobError
from nntrain.gradcheck import check_everything, check_layer, check_loss
from nntrain.layers import (
    Activation,
    BatchNorm,
    Layer,
    Param,
    Plan,
    Sigmoid,
    SiLU,
    Softmax,
    weights,
)
from nntrain.losses import Loss
from support import CUBE, ROOT, blobs, fit, run_exported, weights_of, write

MLP = ROOT / "configs" / "mlp.yaml"
HIDDEN = [{"type": "dense", "units": 16}, "tanh"]


class Shares(Layer):
    def forward(self, x, y, own):
        exp = np.exp(x - x.max(axis=1, keepdims=True))
        y[...] = exp / exp.sum(axis=1, keepdims=True)

    def backward(self, x, y, dy, dx, own):
        dx[...] = y * (dy - (y * dy).sum(axis=1, keepdims=True))

    def export(self, x, own, onnx):
        return onnx.Softmax(x)


class Squash(Layer):
    def forward(self, x, y, own):
        y[...] = (1 + np.tanh(x / 2)) / 2

    def backward(self, x, y, dy, dx, own):
        dx[...] = dy * y * (1 - y)

    def export(self, x, own, onnx):
        return onnx.Sigmoid(x)


class Inherited(Softmax):
    pass


def block(*layers):
    return {"type": "sequence", "layers": list(layers)}


@pytest.mark.parametrize(
    ("built_in", "own", "classes"),
    [
        ("softmax", Shares(), 3),
        ("softmax", Shares(), 2),
        ("softmax", Inherited(), 3),
        ("softmax", block(block(Shares())), 3),
        ("softmax", block(Softmax()), 3),
        ("sigmoid", Squash(), 2),
        ("sigmoid", block(Squash()), 2),
        ("sigmoid", block(Sigmoid()), 3),
    ],
)
def test_any_last_softmax_or_sigmoid_trains_as_the_built_in_does(built_in, own, classes):
    x, y = blobs(classes=classes)
    plugins = [Shares, Squash, Inherited]
    expected = fit((x, y), model=[*HIDDEN, "dense", built_in]).predict_proba(x)
    model = fit((x, y), model=[*HIDDEN, "dense", own], plugins=plugins, out="run")
    np.testing.assert_allclose(model.predict_proba(x), expected, atol=1e-4)
    np.testing.assert_allclose(nntrain.load("run", plugins).predict_proba(x), expected, atol=1e-4)
    np.testing.assert_allclose(run_exported(model, {"x": x}), expected, atol=1e-4)


def test_a_softmax_of_ones_own_is_what_runs():
    class Cooler(Shares):
        def forward(self, x, y, own):
            super().forward(x / 2, y, own)

        def backward(self, x, y, dy, dx, own):
            super().backward(x, y, dy / 2, dx, own)

    x, y = blobs()
    model = fit((x, y), model=["dense", Cooler()])
    member = model.members[0]
    member.encode(x, np.arange(len(x)), inputs := np.empty_like(x))
    exp = np.exp((inputs @ member.network.params["0.weight"] + member.network.params["0.bias"]) / 2)
    np.testing.assert_allclose(model.predict_proba(x), exp / exp.sum(1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize(
    ("end", "loss", "message"),
    [
        ([Shares(), "softmax"], None, "Shares gives probabilities"),
        ([Shares(), Shares()], None, "Shares gives probabilities"),
        ([block(Shares(), "dropout")], None, "Shares gives probabilities"),
        ([Squash()], "cross_entropy", "Squash does not go with cross_entropy"),
    ],
)
def test_probabilities_are_never_taken_for_logits(end, loss, message):
    with pytest.raises(InputError, match=message):
        fit(model=["dense", *end], loss=loss)


@pytest.mark.parametrize("axis", [0, None])
def test_a_softmax_over_the_batch_is_refused(axis):
    class Crosswise(Shares):
        def forward(self, x, y, own):
            y[...] = np.exp(x) / np.exp(x).sum(axis)

    with pytest.raises(
        JobError, match=r"test_own_layers.py:\d+: Crosswise sums to 1 over the batch"
    ):
        fit(model=["dense", Crosswise()])


class Counting(Layer):
    def plan(self, shape):
        return Plan(
            shape,
            state={"drawn": Param(shape, lambda rng, size: rng.random(size)), "steps": Param((1,))},
        )

    def forward(self, x, y, own):
        own.steps += own.training
        y[...] = x + own.drawn

    def backward(self, x, y, dy, dx, own):
        dx[...] = dy


@pytest.mark.parametrize("average", [0, 1])
def test_state_is_changed_only_by_the_layers_own_training_steps(average):
    states = []
    for epochs in (1, 3):
        training = {"epochs": epochs, "batch_size": 50, "average": average}
        model = fit(None, {"validation": 0}, training, model=[Counting(), "batch_norm", "dense"])
        arena = model.members[0].network.arena
        states.append(arena.named(arena.values))
    assert [state["0.steps"][0] for state in states] == [4, 12]
    np.testing.assert_array_equal(states[0]["0.drawn"], states[1]["0.drawn"])


class Wrapped(BatchNorm):
    def forward(self, x, y, own):
        super().forward(x, y, own)


class Counted(BatchNorm):
    def plan(self, shape):
        plan = super().plan(shape)
        return replace(plan, state={**plan.state, "steps": Param((1,))})

    def forward(self, x, y, own):
        own.steps += own.training
        super().forward(x, y, own)


def test_a_batch_norm_s_subclass_keeps_the_state_that_it_adds():
    model = fit(
        None, {"validation": 0}, {"epochs": 1, "batch_size": 50}, model=[Counted(), "dense"]
    )
    arena = model.members[0].network.arena
    assert arena.named(arena.values)["0.steps"] == 4


def test_a_model_with_its_own_softmax_can_go_on_to_more_classes():
    fit(model=[*HIDDEN, "dense", Shares()], out="run")
    settings = {"training.init_from": "run", "training.epochs": 1}
    model = nntrain.train(blobs(classes=4), settings=settings, plugins=[Shares], save=False)
    assert model.classes == [0, 1, 2, 3]


def test_a_layer_that_casts_to_float32_is_not_called_wrong():
    class Casting(Squash):
        def forward(self, x, y, own):
            super().forward(x.astype(np.float32), y, own)

    assert "It computes in float32" in check_layer(Casting(), (4,)).detail
    fit(model=[*HIDDEN, Casting(), "dense"])


class Rewritten(SiLU):
    def forward(self, x, y, own):
        y[...] = x / (1 + np.exp(-x))


@pytest.mark.parametrize(("own", "built_in"), [(Wrapped(), "batch_norm"), (Rewritten(), "silu")])
def test_a_subclass_that_overrides_only_forward_trains_as_its_parent(own, built_in):
    ours, theirs = (fit(model=[*HIDDEN, layer, "dense"]) for layer in (own, built_in))
    np.testing.assert_allclose(weights_of(ours), weights_of(theirs), atol=1e-3)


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

    with pytest.raises(JobError, match=r"test_own_layers.py:\d+: .* a needs a shape"):
        fit(model=[Commaless(), "dense"])


def test_a_loss_after_a_softmax_is_checked_on_probabilities():
    class Clipped(Loss):
        def measure(self, y, target, losses, dy):
            p = np.clip(y, 1e-7, 1)
            losses[...] = -(target * np.log(p)).sum(axis=1)
            dy[...] = -target / p

    assert "right for outputs between 0 and 1" in check_loss(Clipped()).detail
    fit(model=["dense", "softmax"], loss=Clipped())


def test_the_numpy_engine_gives_an_activation_only_arrays():
    seen = set()

    class Watching(SiLU):
        def value(self, x):
            seen.add(type(x))
            return super().value(x)

    fit(model=[*HIDDEN, Watching(), "dense"], engine="numpy")
    assert seen == {np.ndarray}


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
