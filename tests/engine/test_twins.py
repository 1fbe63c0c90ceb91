"""The contract: every twin gives what its layer gives, in float32 and on a tape."""

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from nntrain import InputError, Network, layers
from nntrain.engine.losses import loss_twin
from nntrain.engine.tape import Tape
from nntrain.engine.tape.recording import Phase, record
from nntrain.engine.twins import TWINS
from nntrain.engine.twins.convolution.depthwise import Depthwise
from nntrain.engine.twins.convolution.gathered import product
from nntrain.engine.twins.convolution.winograd import Winograd
from nntrain.gradcheck.agreement import TOLERANCE, examples_of, layer_differences, loss_differences
from nntrain.layers import Activation, Conv2d, Layer, MaxPool2d, ReLU
from nntrain.losses import Joint, Loss
from nntrain.network.buffers import buffer_sizes
from nntrain.network.planning import plan_stack
from support import sharing_all

ACTIVATIONS = [(kind,) for kind in Layer.known().values() if issubclass(kind, Activation)]
PATTERNS = [*TWINS, *ACTIVATIONS]


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def named(pattern):
    return "+".join(kind.type_name() for kind in pattern)


paddings = st.sampled_from(["same", "valid", 1, 2])
crops = st.sampled_from(["same", "valid"])
widths = st.integers(1, 9) | st.integers(10, 70)
vectors = st.tuples(widths)
sequences = st.tuples(st.integers(1, 12), st.integers(1, 20))
images = st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 20))


@st.composite
def convolutions(draw, axes):
    groups = draw(st.integers(1, 3))
    channels, filters = draw(st.sampled_from([(1, 1), (1, 2), (3, 2), (17, 3)]))
    sizes = pairs if axes == 2 else st.integers
    options = {"kernel": draw(sizes(1, 4)), "stride": draw(sizes(1, 3)), "groups": groups}
    options |= {"dilation": draw(sizes(1, 2)), "padding": draw(paddings)}
    sides = draw(st.tuples(*[st.integers(1, 9)] * axes))
    no_channel_axis = groups * channels == 1 and draw(st.booleans())
    shape = sides if no_channel_axis else (*sides, groups * channels)
    return {"filters": groups * filters, **options}, shape


@st.composite
def attentions(draw):
    options = {name: draw(st.booleans()) for name in ("causal", "rotary", "bias")}
    options |= {"heads": draw(st.integers(1, 3)), "dropout": draw(st.sampled_from([0, 0.3]))}
    d = draw(st.sampled_from([1, 3, 8, 20, 35])) * (2 if options["rotary"] else 1)
    return options, (draw(st.sampled_from([1, 5, 32, 33, 75])), options["heads"] * d)


def drawn(kind):
    """Options and a shape for a layer of this kind."""
    if issubclass(kind, Conv2d):
        return convolutions(kind.axes)
    if issubclass(kind, layers.MaxPool2d | layers.AvgPool2d):
        sizes = pairs if kind.axes == 2 else st.integers
        options = {"size": sizes(1, 4), "stride": st.none() | sizes(1, 3), "padding": paddings}
        return st.tuples(st.fixed_dictionaries(options), images if kind.axes == 2 else sequences)
    if issubclass(kind, layers.Dense):
        options = {"units": widths, "bias": st.booleans()}
        return st.tuples(st.fixed_dictionaries(options), vectors | sequences)
    if kind is layers.Attention:
        return attentions()
    if kind in (layers.GRU, layers.LSTM):
        ways = st.sampled_from(["forward", "backward", "both"])
        options = {"units": widths, "output": st.sampled_from(["last", "all"]), "direction": ways}
        return st.tuples(st.fixed_dictionaries(options), sequences)
    if kind is layers.ConvTranspose2d:
        options = {"filters": st.integers(1, 9), "kernel": pairs(1, 4), "stride": pairs(1, 3)}
        return st.tuples(st.fixed_dictionaries(options | {"padding": crops}), images)
    if kind is layers.SparseDense:
        options = {"inputs": widths, "units": widths}
        return st.tuples(st.fixed_dictionaries(options), st.tuples(widths.map(lambda n: 2 * n)))
    options = st.sampled_from([options for options, _ in kind.examples()])
    return st.tuples(options, vectors | sequences | images)


@sharing_all()
def compare(stack, shape, rows, threads):
    """Returns the twin."""
    try:
        plan_stack(stack, shape)
    except InputError:
        assume(False)
    draws = [layer_differences(stack, shape, rows, threads, *draw) for draw in ((0, 1), (1, 8))]
    # After a fused layer, rounding can tip a near tie the other way in one draw.
    choose = min if len(stack) > 1 else max
    assert choose(max(differences.values()) for differences in draws) < TOLERANCE, draws
    (node,) = Network(stack, shape).root.children
    return node.twin


@pytest.mark.parametrize("pattern", PATTERNS, ids=named)
@settings(max_examples=40)
@given(data=st.data(), rows=st.sampled_from([1, 6, 19]), threads=st.integers(1, 3))
def test_a_twin_agrees_with_its_layers(pattern, data, rows, threads):
    first, *others = pattern
    options, shape = data.draw(drawn(first))
    assert compare([first(**options), *(kind() for kind in others)], shape, rows, threads)


@pytest.mark.parametrize("pattern", PATTERNS, ids=named)
def test_a_twin_agrees_on_the_examples(pattern):
    for stack, shape in examples_of(pattern):
        compare(stack, shape, 7, 3)


@pytest.mark.parametrize("kind", [kind for kind in Loss.known().values() if kind is not Joint])
@given(rows=st.integers(1, 40), width=st.integers(2, 40))
def test_a_twin_agrees_with_its_loss(kind, rows, width):
    for options in kind.examples():
        twin = loss_twin(kind(**options))
        assert max(loss_differences(twin, rows, width).values()) < TOLERANCE


@pytest.mark.parametrize("kind", Layer.known().values())
@pytest.mark.parametrize("training", [False, True])
@sharing_all()
def test_no_built_in_layer_stops_the_tape_or_changes_on_it(kind, training):
    for options, shape in kind.examples():
        nets = [Network(kind(**options), shape, threads=3) for _ in range(2)]
        direct, played = (net.batch(7, training, needs_dx=True) for net in nets)

        def step(batch=played):
            batch.forward()
            batch.backward()

        assert all(isinstance(item, Phase) for item in record(step))
        tape = Tape(step)
        for x in np.random.default_rng(0).uniform(0, 4, (3, 7, *shape)):
            x = x.round() % 3 if kind is layers.Embedding else x - 2
            direct.x[...] = played.x[...] = x
            direct.dy[...] = played.dy[...] = np.resize(x, direct.dy.shape)
            step(direct)
            tape.play()
            np.testing.assert_array_equal(played.y, direct.y)
            np.testing.assert_array_equal(played.dx, direct.dx)
            np.testing.assert_array_equal(nets[1].arena.gradients, nets[0].arena.gradients)
            np.testing.assert_array_equal(nets[1].arena.values, nets[0].arena.values)


@example((4, 6), (2, 2), (2, 2), "valid")
@given(pairs(4, 9), pairs(1, 4), pairs(1, 3), paddings)
def test_both_engines_break_ties_alike(sides, size, stride, padding):
    assume(isinstance(padding, str) or padding < min(size))
    x = np.random.default_rng(0).integers(-4, 0, (3, *sides, 2))
    results = []
    for engine in ("fast", "numpy"):
        pool = MaxPool2d(size=size, stride=stride, padding=padding)
        net = Network(pool, (*sides, 2), engine=engine)
        y = net.forward(x)
        results.append(net.backward(np.arange(y.size).reshape(y.shape)))
    np.testing.assert_array_equal(*results)


def test_a_convolution_with_more_outputs_than_inputs():
    compare([Conv2d(filters=8, kernel=3, padding=2)], (6, 7, 8), 9, 1)


@example(sides=(12, 12), widths=(17, 35), padding="same", rows=3, threads=2)
@given(
    sides=pairs(6, 15),
    widths=pairs(8, 35),
    padding=paddings,
    rows=st.integers(1, 40),
    threads=st.integers(1, 3),
)
@pytest.mark.parametrize("size", [3, 5])
def test_winograd(size, sides, widths, padding, rows, threads):
    layer = Conv2d(filters=widths[1], kernel=size, padding=padding)
    assume(isinstance(compare([layer], (*sides, widths[0]), rows, threads).method, Winograd))


@pytest.mark.parametrize("sides", [(45, 38), (7, 210), (209, 7)])
@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("size", [3, 5])
def test_winograd_takes_a_large_image_in_bands(size, padding, sides):
    sides = tuple(side + (size - 1) * (padding == "valid") for side in sides)
    layer = Conv2d(filters=9, kernel=size, padding=padding)
    assert compare([layer], (*sides, 8), 3, 2).method.band < sides[0]


@example((4, 12), (3, 3), (1, 1), (1, 1), "same", 100)
@given(pairs(1, 12), pairs(1, 4), pairs(1, 2), pairs(1, 2), paddings, st.sampled_from([2, 9, 100]))
def test_depthwise(sides, kernel, stride, dilation, padding, channels):
    geometry = {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding}
    layer = Conv2d(filters=channels, groups=channels, **geometry)
    assert isinstance(compare([layer], (*sides, channels), 3, 2).method, Depthwise)


@given(pairs(1, 5), pairs(1, 2), st.integers(1, 2))
def test_a_window_of_one_pixel(sides, stride, groups):
    compare([Conv2d(filters=6, kernel=1, stride=stride, groups=groups)], (*sides, 4), 3, 2)


@pytest.mark.parametrize(("kernel", "groups"), [((5, 3), 1), ((5, 3), 2), ((1, 1), 1)])
def test_a_large_image_has_more_windows_than_are_kept_at_once(kernel, groups):
    twin = compare([Conv2d(filters=4, kernel=kernel, groups=groups)], (29, 31, 200), 2, 1)
    assert twin.method.scratch(1)["patches"][0] < 29 * 31


@pytest.mark.parametrize("groups", [1, 6])
def test_a_batch_of_many_blocks(groups):
    layer = Conv2d(filters=6, kernel=(5, 3), groups=groups)
    assert compare([layer], (30, 30, 6), 99, threads=2).method.block < 49


@pytest.mark.parametrize("options", [{}, {"kernel": 5}, {"groups": 16}])
def test_scratch_does_not_grow_with_the_batch(options):
    root = Network([Conv2d(filters=16, **options), ReLU()], (32, 32, 16)).root
    small, large = (
        {k: v for k, v in buffer_sizes(root, rows, 2).items() if "/" in k} for rows in (8, 1024)
    )
    assert small == large != {}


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
