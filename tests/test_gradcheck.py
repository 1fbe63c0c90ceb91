import numpy as np
import pytest

from nntrain.gradcheck import check_everything, check_layer, check_loss, check_stack
from nntrain.layers import BatchNorm, Dense, Dropout, Layer, Param, Plan, ReLU, Softmax, weights
from nntrain.losses import CrossEntropy, Loss
from nntrain.network.head import Head


class Gated(Layer):
    """y = gain x (x W), with one planted bug."""

    bug: str = ""

    def plan(self, shape):
        return Plan(shape, {"w": weights((*shape, *shape)), "gain": Param(shape, 1.0)})

    def forward(self, x, y, own):
        y[...] = own.gain * x * (x @ own.w)
        if self.bug == "stale cache":
            own.first_x = getattr(own, "first_x", x.copy())

    def backward(self, x, y, dy, dx, own):
        bug = self.bug
        g = dy if bug == "forgotten gain" else dy * own.gain
        through_w = (g * x) @ (own.w if bug == "transpose" else own.w.T)
        direct = 0 if bug == "missing term" else g * (x @ own.w)
        dx[...] = (through_w + direct) * {"sign": -1, "scale": 1.001}.get(bug, 1)
        own.grad.gain[...] = (dy * x * (x @ own.w)).sum(axis=0)
        dw = getattr(own, "first_x", x).T @ (g * x) * (1.001 if bug == "weight scale" else 1)
        own.grad.w[...] = own.grad.w + dw if bug == "stale buffer" else dw
        if bug == "one element":
            own.grad.w[2, 3] += 0.5
        if bug == "clobbers dy":
            dy *= 2
        if bug == "changes its weights":
            own.w -= 0.1 * own.grad.w
        if bug == "crash":
            raise KeyError("oops")


BUGS = ["sign", "transpose", "missing term", "scale", "weight scale", "forgotten gain"]
BUGS += [
    "stale buffer",
    "stale cache",
    "one element",
    "clobbers dy",
    "changes its weights",
    "crash",
]


@pytest.mark.parametrize("width", [4, 60])
@pytest.mark.parametrize("bug", BUGS)
def test_each_planted_bug_is_caught(bug, width):
    for seed in range(3):
        assert check_layer(Gated(), (width,), seed).status == "pass"
        assert check_layer(Gated(bug=bug), (width,), seed).status == "fail"


@pytest.mark.parametrize("width", [4, 60])
def test_the_worst_index_is_named(width):
    assert "own.grad.w[2, 3] is" in check_layer(Gated(bug="one element"), (width,)).detail


@pytest.mark.parametrize("backward", [lambda y, dy: dy * y * (1 - y), lambda y, dy: 0])
def test_softmax_with_only_its_diagonal_or_nothing_is_caught(backward):
    class Wrong(Softmax):
        def backward(self, x, y, dy, dx, own):
            dx[...] = backward(y, dy)

    assert check_layer(Wrong(), (5,)).status == "fail"


def test_a_maximum_that_sends_the_full_gradient_to_every_tie_is_caught():
    class Greedy(Layer):
        def plan(self, shape):
            return Plan((1,))

        def forward(self, x, y, own):
            y[...] = x.max(axis=1, keepdims=True)

        def backward(self, x, y, dy, dx, own):
            dx[...] = dy * (x == y)

    assert "tied inputs" in check_layer(Greedy(), (5,)).detail


def test_what_cannot_be_probed_is_inconclusive():
    class Noisy(ReLU):
        def forward(self, x, y, own):
            y[...] = x + np.random.default_rng().random()

    class Jagged(ReLU):
        def forward(self, x, y, own):
            y[...] = np.sin(1e6 * x)

    assert check_layer(Noisy(), (5,)).status == "inconclusive"
    assert check_layer(Jagged(), (5,)).status == "inconclusive"


def test_a_layer_for_positive_inputs_is_checked_on_them():
    class Log(Layer):
        def forward(self, x, y, own):
            np.log(x, out=y)

        def backward(self, x, y, dy, dx, own):
            np.divide(dy, x, out=dx)

    assert check_layer(Log(), (5,)).status == "pass"


@pytest.mark.parametrize(("factor", "status"), [(4, "pass"), (4.004, "fail")])
def test_a_loss_of_ones_own(factor, status):
    class Quartic(Loss):
        def measure(self, y, target, losses, dy):
            losses[...] = ((y - target) ** 4).sum(axis=1)
            dy[...] = factor * (y - target) ** 3

    assert check_loss(Quartic()).status == status


def test_a_bug_deep_in_a_network_fails_the_whole_too():
    head = Head((Dense(units=6), Gated(bug="transpose"), Dense(units=3)), CrossEntropy())
    failed = [check.name for check in check_stack(head, (4,)) if check.status != "pass"]
    assert failed == ["model[1] Gated", "whole network"]


@pytest.mark.parametrize("seed", range(6))
def test_no_false_alarms(seed):
    stack = (Dense(units=40), BatchNorm(), ReLU(), Dropout(), Dense(units=30), ReLU())
    head = Head((*stack, Dense(units=3), Softmax()), CrossEntropy())
    checks = [*check_everything(seed=seed), *check_stack(head, (20,), seed)]
    assert [check for check in checks if check.status != "pass"] == []
