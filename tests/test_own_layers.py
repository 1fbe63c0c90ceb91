"""Layers that users write, as the manual describes them."""

from dataclasses import replace

import numpy as np
import pytest

import nntrain
from nntrain import InputError, JobError
from nntrain.layers import (
    BatchNorm,
    Layer,
    Param,
    Plan,
    Sigmoid,
    SiLU,
    Softmax,
)
from support import blobs, fit, run_exported, weights_of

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


class Rewritten(SiLU):
    def forward(self, x, y, own):
        y[...] = x / (1 + np.exp(-x))


@pytest.mark.parametrize(("own", "built_in"), [(Wrapped(), "batch_norm"), (Rewritten(), "silu")])
def test_a_subclass_that_overrides_only_forward_trains_as_its_parent(own, built_in):
    ours, theirs = (fit(model=[*HIDDEN, layer, "dense"]) for layer in (own, built_in))
    np.testing.assert_allclose(weights_of(ours), weights_of(theirs), atol=1e-3)


def test_the_numpy_engine_gives_an_activation_only_arrays():
    seen = set()

    class Watching(SiLU):
        def value(self, x):
            seen.add(type(x))
            return super().value(x)

    fit(model=[*HIDDEN, Watching(), "dense"], engine="numpy")
    assert seen == {np.ndarray}
