"""Convolution and pooling against naive loops."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from nntrain import InputError, Network
from nntrain.layers import AvgPool1d, AvgPool2d, Conv1d, Conv2d, GlobalAvgPool, MaxPool1d, MaxPool2d
from nntrain.layers.convolution.depthwise import Depthwise
from nntrain.layers.convolution.gathered import product
from nntrain.layers.convolution.winograd import Winograd
from nntrain.network.buffers import buffer_sizes
from support import sharing_all

paddings = st.sampled_from(["same", "valid"])


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def windows(sides, size, stride, dilation, padding):
    """For each output position, its (tap, input position) pairs that lie inside the input."""
    axes = []
    for length, taps, step, gap in zip(sides, size, stride, dilation, strict=True):
        span = gap * (taps - 1) + 1
        pad = max((math.ceil(length / step) - 1) * step + span - length, 0) * (padding == "same")
        starts = range(-(pad // 2), length + pad - pad // 2 - span + 1, step)
        axes.append(
            [[(k, s + k * gap) for k in range(taps) if 0 <= s + k * gap < length] for s in starts]
        )
    if not all(axes):
        assume(False)
    return {
        (i, j): [((p, q), (a, b)) for (p, a), (q, b) in itertools.product(rows, columns)]
        for i, rows in enumerate(axes[0])
        for j, columns in enumerate(axes[1])
    }


@sharing_all()
def compare_convolution(layer, shape, rows, threads, dtype="float64"):
    found = windows(shape[:2], layer.kernel, layer.stride, layer.dilation, layer.padding)
    net, rng = Network(layer, shape, dtype=dtype, threads=threads), np.random.default_rng(0)
    w, b = net.params.values()
    b[...] = rng.standard_normal(b.shape)
    x, dy = (rng.standard_normal((rows, *own)) for own in (shape, net.output_shape))
    assert max(found) == (dy.shape[1] - 1, dy.shape[2] - 1)
    y, dx, dw = np.zeros_like(dy) + b, np.zeros_like(x), np.zeros_like(w)
    per_group = shape[2] // layer.groups, layer.filters // layer.groups
    for (i, j), taps in found.items():
        for ((p, q), (a, c)), group in itertools.product(taps, range(layer.groups)):
            ins, outs = (slice(group * n, (group + 1) * n) for n in per_group)
            y[:, i, j, outs] += x[:, a, c, ins] @ w[p, q, :, outs]
            dx[:, a, c, ins] += dy[:, i, j, outs] @ w[p, q, :, outs].T
            dw[p, q, :, outs] += x[:, a, c, ins].T @ dy[:, i, j, outs]
    ours = net.forward(x), net.backward(dy), *net.grads.values()
    for result, naive in zip(ours, (y, dx, dw, dy.sum(axis=(0, 1, 2))), strict=True):
        np.testing.assert_allclose(result, naive, atol=1e-9 if dtype == "float64" else 1e-3)
    return net.root.plan.parts[0].plan.facts["method"]


@settings(max_examples=120)
@given(
    pairs(1, 9),
    pairs(1, 4),
    pairs(1, 3),
    pairs(1, 2),
    paddings,
    st.integers(1, 3),
    st.sampled_from([(1, 1), (1, 2), (3, 2), (17, 3)]),
    st.integers(1, 3),
)
def test_conv2d(sides, kernel, stride, dilation, padding, groups, per_group, threads):
    layer = Conv2d(
        filters=groups * per_group[1],
        kernel=kernel,
        stride=stride,
        dilation=dilation,
        padding=padding,
        groups=groups,
    )
    compare_convolution(layer, (*sides, groups * per_group[0]), 4, threads)


@given(pairs(6, 15), pairs(8, 19), paddings, st.integers(1, 40), st.integers(1, 3))
@pytest.mark.parametrize("size", [3, 5])
def test_winograd(size, sides, widths, padding, rows, threads):
    layer = Conv2d(
        filters=widths[1], kernel=(size, size), stride=(1, 1), dilation=(1, 1), padding=padding
    )
    assume(isinstance(compare_convolution(layer, (*sides, widths[0]), rows, threads), Winograd))


@pytest.mark.parametrize("sides", [(45, 38), (7, 210), (209, 7)])
@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("size", [3, 5])
def test_winograd_takes_a_large_image_in_bands(size, padding, sides):
    sides = tuple(side + (size - 1) * (padding == "valid") for side in sides)
    layer = Conv2d(filters=9, kernel=(size, size), stride=(1, 1), dilation=(1, 1), padding=padding)
    assert compare_convolution(layer, (*sides, 8), 3, 2).band < sides[0]


@pytest.mark.parametrize("size", [3, 5])
def test_winograd_in_float32_with_wider_vectors(size):
    layer = Conv2d(filters=35, kernel=(size, size), stride=(1, 1), dilation=(1, 1))
    assert isinstance(compare_convolution(layer, (11, 12, 17), 3, 2, "float32"), Winograd)


@example((4, 12), (3, 3), (1, 1), (1, 1), "same", 100)
@given(pairs(1, 12), pairs(1, 4), pairs(1, 2), pairs(1, 2), paddings, st.sampled_from([2, 9, 100]))
def test_depthwise(sides, kernel, stride, dilation, padding, channels):
    geometry = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding}
    layer = Conv2d(filters=channels, groups=channels, **geometry)
    assert isinstance(compare_convolution(layer, (*sides, channels), 3, 2), Depthwise)


@given(pairs(1, 5), pairs(1, 2), st.integers(1, 2))
def test_a_window_of_one_pixel(sides, stride, groups):
    layer = Conv2d(filters=6, kernel=(1, 1), stride=stride, dilation=(1, 1), groups=groups)
    compare_convolution(layer, (*sides, 4), 3, 2)


@pytest.mark.parametrize(("kernel", "groups"), [((5, 3), 1), ((5, 3), 2), ((1, 1), 1)])
def test_a_large_image_has_more_windows_than_are_kept_at_once(kernel, groups):
    layer = Conv2d(filters=4, kernel=kernel, stride=(1, 1), dilation=(1, 1), groups=groups)
    method = compare_convolution(layer, (29, 31, 200), 2, 1)
    assert method.scratch(1)["patches"][0] < 29 * 31


@pytest.mark.parametrize("groups", [1, 6])
def test_a_batch_of_many_blocks(groups):
    layer = Conv2d(filters=6, kernel=(5, 3), stride=(1, 1), dilation=(1, 1), groups=groups)
    assert compare_convolution(layer, (30, 30, 6), 99, threads=2).block < 49


@example(MaxPool2d, (4, 6), (2, 2), (2, 2), "valid")
@given(st.sampled_from([MaxPool2d, AvgPool2d]), pairs(1, 9), pairs(1, 4), pairs(1, 3), paddings)
@settings(max_examples=80)
def test_pooling_with_ties(kind, sides, size, stride, padding):
    found = windows(sides, size, stride, (1, 1), padding)
    net, rng = (
        Network(kind(size=size, stride=stride, padding=padding), (*sides, 2)),
        np.random.default_rng(0),
    )
    x, dy = rng.integers(-4, 0, (3, *sides, 2)) * 1.0, rng.standard_normal((3, *net.output_shape))
    y, dx = np.zeros_like(dy), np.zeros_like(x)
    for n, c, ((i, j), taps) in itertools.product(range(3), range(2), found.items()):
        places = [(n, *place, c) for _, place in taps]
        if kind is MaxPool2d:
            places = [max(places, key=lambda place: x[place])]
        for place in places:
            y[n, i, j, c] += x[place] / len(places)
            dx[place] += dy[n, i, j, c] / len(places)
    np.testing.assert_allclose(net.forward(x), y, atol=1e-5)
    np.testing.assert_allclose(net.backward(dy), dx, atol=1e-5)


@given(st.integers(7, 12), st.integers(1, 3), st.integers(1, 3), paddings)
def test_a_sequence_is_an_image_of_one_row(length, size, stride, padding):
    x = np.random.default_rng(0).standard_normal((3, length, 2))
    for line, image, name, extra in (
        (Conv1d, Conv2d, "kernel", {"filters": 3, "dilation": 2}),
        (MaxPool1d, MaxPool2d, "size", {}),
        (AvgPool1d, AvgPool2d, "size", {}),
    ):
        shared = {"stride": stride, "padding": padding, **extra}
        expected = Network(image(**{name: (1, size)}, **shared), (1, length, 2)).forward(x[:, None])
        np.testing.assert_array_equal(
            Network(line(**{name: size}, **shared), (length, 2)).forward(x), expected[:, 0]
        )


def test_global_average():
    x = np.random.default_rng(0).standard_normal((2, 5, 4, 3))
    np.testing.assert_allclose(
        Network(GlobalAvgPool(), (5, 4, 3)).forward(x), x.mean(axis=(1, 2)), atol=1e-6
    )


@pytest.mark.parametrize("options", [{}, {"kernel": 5}, {"groups": 16}])
def test_scratch_does_not_grow_with_the_batch(options):
    root = Network(Conv2d(filters=16, **options), (32, 32, 16)).root
    small, large = (
        {k: v for k, v in buffer_sizes(root, rows, 2).items() if "/" in k} for rows in (8, 1024)
    )
    assert small == large != {}


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (Conv2d(filters=4), (9,), "needs height x width x channels, but gets 9"),
        (Conv2d(filters=4, groups=2), (5, 5, 3), "groups that divide"),
        (MaxPool2d(size=4), (3, 3, 1), "window of 4, too large for its input of 3x3x1"),
    ],
)
def test_shapes_that_cannot_work(layer, shape, message):
    with pytest.raises(InputError, match=message):
        Network(layer, shape)


@given(st.integers(1, 20), st.sampled_from([1, 9, 300]), st.integers(1, 70), st.booleans())
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gathered_product_matches_indexing(dtype, m, k, n, add):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(300, dtype), rng.standard_normal((2, k, n), dtype)
    planes, rows, columns = (rng.integers(100, size=size, dtype=np.uint64) for size in (2, m, k))
    around = rng.standard_normal((2, m + 1, n + 2), dtype)
    expected = around.copy()
    expected[:, :m, 1:-1] *= add
    expected[:, :m, 1:-1] += a[planes[:, None, None] + rows[:, None] + columns] @ b
    product(a, (planes, rows, columns), b, around[:, :m, 1:-1], add)
    np.testing.assert_allclose(around, expected, atol=1e-4)
