"""Convolution and pooling against ONNX Runtime, which is an independent implementation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from onnxruntime import InferenceSession
from PIL import Image

from nntrain import InputError, Network
from nntrain.layers import (
    AvgPool1d,
    AvgPool2d,
    Conv1d,
    Conv2d,
    GlobalAvgPool,
    MaxPool1d,
    MaxPool2d,
    Resize,
)

paddings = st.sampled_from(["same", "valid"])


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def peer(operator, x, padding, *weights, **settings):
    inputs = {str(index): array for index, array in enumerate([x.transpose(0, 3, 1, 2), *weights])}
    settings["auto_pad"] = {"same": "SAME_UPPER", "valid": "VALID"}[padding]
    *given, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in [*inputs, "y"])
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, ["y"], **settings)], "", given, [y]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return InferenceSession(model.SerializeToString()).run(None, inputs)[0].transpose(0, 2, 3, 1)


@given(pairs(7, 11), pairs(1, 4), pairs(1, 3), pairs(1, 2), paddings, st.integers(1, 3))
def test_conv2d(sides, kernel, stride, dilation, padding, groups):
    if padding == "same":
        dilation = 1, 1  # The peer cannot work out that padding with a dilation.
    geometry = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding}
    layer = Conv2d(filters=3 * groups, groups=groups, **geometry)
    net, rng = Network(layer, (*sides, 2 * groups), engine="numpy"), np.random.default_rng(0)
    w, b = net.params.values()
    b[...], x = rng.standard_normal(b.shape), rng.standard_normal((2, *net.input_shape), np.float32)
    settings = {"strides": stride, "dilations": dilation, "group": groups}
    expected = peer("Conv", x, padding, w.transpose(3, 2, 0, 1), b, **settings)
    np.testing.assert_allclose(net.forward(x), expected, atol=1e-5)


@pytest.mark.parametrize(("kind", "operator"), [(MaxPool2d, "MaxPool"), (AvgPool2d, "AveragePool")])
@given(pairs(4, 9), pairs(2, 4), pairs(1, 2), paddings)
def test_pooling(kind, operator, sides, size, stride, padding):
    net = Network(kind(size=size, stride=stride, padding=padding), (*sides, 2), engine="numpy")
    x = np.random.default_rng(0).standard_normal((2, *sides, 2), np.float32) - 2
    expected = peer(operator, x, padding, kernel_shape=size, strides=stride)
    np.testing.assert_allclose(net.forward(x), expected, atol=1e-5)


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


@pytest.mark.parametrize("size", [(50, 64), (12, 15)])
def test_resize_is_pillows_lanczos_away_from_the_edges(size):
    x = np.random.default_rng(0).random((24, 30), np.float32)
    expected = np.array(Image.fromarray(x).resize(size[::-1], Image.Resampling.LANCZOS))
    found = Network(Resize(size=size), (24, 30, 1)).forward(x[None, ..., None])[0, ..., 0]
    inner = np.s_[size[0] // 4 : -size[0] // 4, size[1] // 4 : -size[1] // 4]
    np.testing.assert_allclose(found[inner], expected[inner], atol=1e-5)
