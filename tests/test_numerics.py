"""Wide ranges, guards, masks and far-apart units, against NumPy in float64."""

import numpy as np
import pytest
from checks import blocks, kinds, needs_simulator, random_inputs
from nets import Net, ints, mel_bank

import c4ml
from c4ml.arith.tanh_table import tanh_table
from c4ml.blocks.interpolate import Interpolate
from c4ml.blocks.rescale import Rescale

LOWEST = np.finfo(np.float32).min
STEP = 2.0**-5  # of the inputs, unless a case says otherwise


def single(value):
    """The number that a model's file holds."""
    return np.float32(value).astype(float)


def inputs_for(design):
    """Loud, quiet, sparse and silent."""
    found = []
    for number, (port, loud) in enumerate(zip(design.manifest["inputs"], random_inputs(design, 400), strict=True)):
        rng, scale = np.random.default_rng(number), np.array(port["scale"])
        codes = np.round(loud[:60] / scale)
        quiet, sparse = np.round(codes / (port["max"] - port["min"]) * 5), codes * (rng.random(codes.shape) < 0.2)
        found.append(np.concatenate([loud, quiet * scale, sparse * scale, 0 * loud[:1]]))
    return found


def check(net, y, reference, step, bits=8, signed=1, equal=0.9, within_one=1.0, **options):
    """Quantize y, and hold the design to the reference. Gives the design."""
    design = c4ml.compile(net.model(net.quant(y, bits, step, signed=signed)), **options)
    inputs, step = inputs_for(design), single(step)
    with np.errstate(all="ignore"):
        positions = reference(*inputs) / step
    defined, low = ~np.isnan(positions), -signed * 2 ** (bits - 1)
    positions = positions[defined].clip(low, low + 2**bits - 1)
    errors = design.predict(*inputs)[defined] / step - positions
    assert np.ptp(positions) > 1
    assert np.mean(np.abs(errors) < 0.5001) >= equal
    assert np.mean(np.abs(np.round(errors + positions) - np.round(positions)) <= 1) >= within_one
    assert np.all(errors[positions == 0] == 0) or within_one < 1
    (bound,) = [stretch["error_bound"] for stretch in design.manifest["stretches"][-1:]]
    assert bound is None or np.abs(errors).max() <= 0.5 + bound + 1e-9
    return design


def vector(net, size=8, bits=8, scale=STEP, **options):
    return net.input(1, size, bits=bits, scale=scale, **options)


def total(x):
    return x.sum(axis=-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / total(powers)


def spelled_softmax(net, x, subtracts=True):
    powers = net.op("Exp", net.op("Sub", x, net.op("ReduceMax", x, ints(-1))) if subtracts else x)
    return net.op("Div", powers, net.op("ReduceSum", powers, ints(-1)))


def matrix(net, x, columns):
    """The product, and the weights as qonnx reads them."""
    weights = net.weights(x.shape[-1], columns)
    return net.op("MatMul", x, weights), weights.value.astype(float)


# Every rounding is charged.


@pytest.mark.parametrize("bits", [8, 16])
def test_a_product_of_activations_plus_a_stream(bits):
    net = Net()
    a, b, c = (vector(net, bits=bits, scale=2.0 ** (3 - bits)) for _ in range(3))
    y = net.op("Add", net.op("Mul", net.op("Sigmoid", a), net.op("Tanh", b)), c)
    check(net, y, lambda a, b, c: sigmoid(a) * np.tanh(b) + c, 0.041)


def test_a_matrix_of_joined_tensors_keeps_both():
    net = Net()
    x = vector(net)
    y, weights = matrix(net, net.op("Concat", net.op("Pow", net.op("Tanh", x), 2.0), x, axis=1), 6)
    check(net, y, lambda x: np.concatenate([np.tanh(x) ** 2, x], -1) @ weights, 0.043, equal=1)


@pytest.mark.parametrize("op", ["Add", "Sub", "Max"])
@pytest.mark.parametrize("ratio", [3e4, 7e9, 1e20])
def test_a_tiny_operand_shows_wherever_a_vast_one_is_zero(op, ratio):
    net = Net()
    a, b = vector(net, scale=0.013 * ratio, bits=2), vector(net, scale=0.013)
    reference = {"Add": np.add, "Sub": np.subtract, "Max": np.maximum}[op]
    check(net, net.op(op, a, b), reference, 0.021, equal=1)


def test_a_square_of_a_smooth_function_has_the_budget_of_its_own_argument():
    net = Net()
    y = net.op("Pow", net.op("Mul", net.op("Tanh", vector(net, 2, 16, 2.0**-14)), 100.0), 2.0)
    check(net, net.op("ReduceSum", y, ints(1)), lambda x: total((100 * np.tanh(x)) ** 2), 100.0, signed=0)


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Max", "Concat"])
def test_zero_and_zero_give_zero_for_any_zero_points(op):
    net = Net()
    a, b = vector(net, 4, scale=0.0227, zero=128, signed=0), vector(net, 4, scale=0.0154, zero=100, signed=0)
    y = matrix(net, net.op(op, a, b, axis=1), 4)[0] if op == "Concat" else net.op(op, a, b)
    design = c4ml.compile(net.model(net.op("Sign", y)))
    assert design.predict(np.zeros(4), np.zeros(4)).tolist() == [0] * 4


def test_an_overlap_add_of_quantized_frames_is_exact_whatever_their_scales():
    net = Net()
    scales = single(net.rng.uniform(0.003, 0.05, 8))
    frames = net.op("Reshape", vector(net, bits=12, scale=scales), ints(8))
    y = net.op("ScatterND", np.zeros(5), ints(0, 1, 1, 2, 2, 3, 3, 4)[:, None], frames, reduction="add")
    design = check(net, y, lambda x: np.add.reduceat(x[:, 0], [0, 1, 3, 5, 7], axis=1), 0.5, bits=10, equal=1)
    assert "overlap_add" in kinds(design)


def test_a_zero_point_in_a_vast_unit_is_no_mask():
    net, step, zero = Net(opset=21), single(10557.64), np.uint16(22054)
    x, gain = vector(net, 6, 16, 0.2593234), vector(net, 6, 4, 2048.0)
    y = net.op("Add", net.op("Mul", x, gain), net.op("Mul", x, 16384.0))
    design = c4ml.compile(net.model(net.op("DequantizeLinear", net.op("QuantizeLinear", y, step, zero), step, zero)))
    loudest = np.full(6, 32767 * single(0.2593234)), np.full(6, 7 * 2048.0)
    np.testing.assert_allclose(design.predict(*loudest), np.round(loudest[0] * 15 * 2048 / step) * step, rtol=1e-7)


# Division, roots, logarithms and exponentials.


def test_a_guard_sets_the_quotient_where_only_the_divisor_is_silent():
    net, guard = Net(), single(1.640657e-12)
    x, a = net.input(1, 1, 8, bits=7, scale=2.526524e-6, zero=45), net.input(1, 1, 8, 1, bits=7, scale=1e-8, narrow=1)
    bins = net.op("FFT_c4ml", x, fft_size=8, num_frames=1, win_fn=[1.0] * 8)
    design = c4ml.compile(net.model(net.op("Div", a, net.op("Add", net.op("Abs", bins), guard))))
    dividends, step = np.full((1, 8, 1), 63 * single(1e-8)), design.manifest["outputs"][0]["scale"]
    np.testing.assert_allclose(design.predict(np.zeros((1, 8)), dividends), dividends / guard, rtol=0, atol=step)


@pytest.mark.parametrize("power", [1.5, 2.5])
def test_zero_stays_zero_where_a_table_begins_flat(power):
    net = Net()
    a, b = vector(net, 3, 8, 0.006231419, zero=74), vector(net, 3, 9, 0.005744668, zero=64)
    y = net.op("Pow", net.op("Relu", net.op("Div", a, net.op("Add", net.op("Relu", b), 0.001316963))), power)
    step = 159.6713 * 251 ** (power - 1.5)
    design = c4ml.compile(net.model(net.quant(net.op("ReduceSum", y, ints(1)), 7, step, 97, signed=0, mode="FLOOR")))
    assert design.predict(np.full(3, -0.5), np.ones(3)) == 0


@pytest.mark.parametrize("bits", [8, 16])
def test_a_vector_over_its_norm(bits):
    net = Net()
    x = vector(net, bits=bits)
    y = net.op("Div", x, net.op("Max", net.op("ReduceL2", x, ints(1)), 1e-12))
    check(net, y, lambda x: x / np.maximum(np.sqrt(total(x * x)), 1e-12), 2.0**-7)


def test_a_quotient_with_no_quantizer_spends_its_bits_on_its_own_range():
    net = Net()
    x = vector(net)
    centred = net.op("Sub", x, net.op("ReduceMean", x, ints(1)))
    variance = net.op("ReduceMean", net.op("Mul", centred, centred), ints(1))
    design = c4ml.compile(net.model(net.op("Mul", centred, net.op("Pow", net.op("Add", variance, 1e-12), -0.5))))
    (x,) = inputs_for(design)
    expected = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
    assert np.abs(design.predict(x) - expected).max() < 2.0**-12


def test_a_wiener_mask():
    net = Net()
    a, b = (net.op("Pow", vector(net), 2.0) for _ in range(2))
    y = net.op("Div", a, net.op("Add", net.op("Add", a, b), 1e-12))
    design = check(net, y, lambda a, b: a * a / (a * a + b * b + 1e-12), 1 / 255, signed=0)
    assert "divide" in kinds(design)


def test_a_unit_phasor():
    net = Net()
    z = net.op("DFT", net.input(1, 32, 1, bits=12, scale=2.0**-11), None, np.int64(1), onesided=1)
    y = net.op("Div", z, net.op("Add", net.op("ReduceL2", z, ints(-1)), 1e-8))

    def reference(x):
        z = np.fft.rfft(x[..., 0])
        return np.stack([z.real, z.imag], -1) / (np.abs(z)[..., None] + 1e-8)

    check(net, y, reference, 1 / 127, within_one=0.995)


@pytest.mark.parametrize("scale", [0.125, 0.6])
def test_log_sum_exp(scale):
    net = Net()
    y = net.op("Log", net.op("ReduceSum", net.op("Exp", vector(net, 2, scale=scale)), ints(1)))
    check(net, y, lambda x: np.logaddexp(x[..., :1], x[..., 1:]), 1.04 * scale)


@pytest.mark.parametrize("subtracts", [True, False])
def test_a_softmax_that_is_spelled_out(subtracts):
    net = Net()
    check(net, spelled_softmax(net, vector(net, scale=0.5), subtracts), softmax, 1 / 255, signed=0)


@pytest.mark.parametrize("subtracts", [True, False])
def test_the_logarithm_of_a_softmax_follows_its_tail(subtracts):
    net = Net()
    y = net.op("Log", spelled_softmax(net, vector(net, scale=0.25), subtracts))
    check(net, y, lambda x: np.log(softmax(x)), 0.26, bits=9)


def test_a_cosine_and_a_masked_mean_have_ranges_of_their_own():
    net = Net()
    a, b = vector(net), vector(net)
    norms = net.op("Max", net.op("Mul", *(net.op("ReduceL2", x, ints(1)) for x in (a, b))), 1e-8)
    mask = net.op("Cast", net.op("Greater", b, 0.0), to=1)
    dot, masked, count = (net.op("ReduceSum", x, ints(1)) for x in (net.op("Mul", a, b), net.op("Mul", a, mask), mask))
    design = c4ml.compile(net.model(net.op("Div", dot, norms), net.op("Div", masked, net.op("Max", count, 1e-9))))
    a, b = inputs_for(design)
    cosine, mean = design.predict(a, b)
    assert np.abs(cosine - total(a * b) / np.maximum(np.sqrt(total(a * a) * total(b * b)), 1e-8)).max() < 1e-3
    assert np.abs(mean - total(a * (b > 0)) / np.maximum(total(b > 0), 1e-9)).max() < 3e-3


@pytest.mark.parametrize(
    ("op", "constants", "reference", "step"),
    [
        ("Reciprocal", [], lambda x: 1 / x, 2.0**-17),
        ("Sqrt", [], np.sqrt, 2.0**-6),
        ("Log", [], np.log, 2.0**-11),
        ("Pow", [0.3], lambda x: x ** single(0.3), 2.0**-9),
        ("Pow", [-1.5], lambda x: x**-1.5, 2.0**-20),
        ("Atan", [], np.arctan, 2.0**-14),
    ],
)
def test_a_function_of_24_bits_to_16(op, constants, reference, step):
    net = Net()
    y = net.op(op, vector(net, bits=24, scale=2.0**-6, signed=0), *constants)
    design = check(net, y, reference, step, bits=16)
    assert sum(block["rams"] for block in design.manifest["blocks"]) <= 8


def test_an_odd_power_keeps_its_sign_and_a_sine_its_period():
    net = Net()
    x = vector(net, bits=20, scale=2.0**-10)
    y = net.op("Add", net.op("Pow", net.op("Mul", x, 2.0**-9), 7.0), net.op("Sin", vector(net, bits=20, scale=0.01)))
    check(net, y, lambda a, b: (a / 512) ** 7 + np.sin(b), 2.0**-12, bits=14)


def test_decibels_beside_a_tone():
    net, bank, window = Net(), single(mel_bank(8, 33).T), single(np.hanning(64))
    spectrum = net.op("STFT", net.input(1, 64, 1, bits=16, scale=2.0**-15), np.int64(64), window)
    bands = net.op("MatMul", net.op("ReduceSumSquare", spectrum, ints(-1), keepdims=0), bank)
    y = net.op("Mul", net.op("Log", net.op("Max", bands, 1e-10)), 10 / np.log(10))
    design = c4ml.compile(net.model(net.quant(y, 8, 1.0)))
    tones = np.round(30000 * np.sin(np.outer(np.linspace(0.1, 3, 100), np.arange(64)))) / 2**15
    expected = 10 * np.log10(np.maximum(np.abs(np.fft.rfft(tones * window)) ** 2 @ bank, 1e-10))
    assert np.abs(design.predict(tones[..., None])[:, 0] - expected).max() < 1


# Guards and masks.


@pytest.mark.parametrize("bits", [8, 20])
def test_a_guarded_reciprocal(bits):
    net = Net()
    x = vector(net, bits=bits, scale=2.0 ** (3 - bits))
    y = net.op("Where", net.op("Equal", x, 0.0), 0.0, net.op("Reciprocal", x))
    check(net, y, lambda x: np.where(x == 0, 0, 1 / x), 0.061, equal=1)


def test_a_guard_hides_the_logarithm_of_a_negative_number():
    net = Net()
    a, b = vector(net), vector(net)
    y = net.op("Where", net.op("Greater", a, 0.0), net.op("Log", a), b)
    check(net, y, lambda a, b: np.where(a > 0, np.log(a), b), 0.03)


@pytest.mark.parametrize("mask", [-np.inf, LOWEST, -1e9])
def test_a_mask_ahead_of_a_maximum(mask):
    net = Net()
    x = vector(net)
    y, weights = matrix(net, x, 8)
    y = net.op("ReduceMax", net.op("Where", net.op("Greater", x, -1.0), y, mask), ints(1))
    check(net, y, lambda x: np.where(x > -1, x @ weights, mask).max(-1, keepdims=True), 0.094, equal=1)


@pytest.mark.parametrize("mask", [-np.inf, LOWEST, -1e9])
@pytest.mark.parametrize("added", [False, True])
def test_a_mask_ahead_of_a_softmax(mask, added):
    net = Net()
    x, kept = vector(net), np.arange(8) % 3 > 0
    masked = net.op("Add", x, np.where(kept, 0, mask)) if added else net.op("Where", kept, x, mask)
    check(net, spelled_softmax(net, masked), lambda x: softmax(np.where(kept, x, mask)), 1 / 255, signed=0)


@pytest.mark.parametrize("mask", [-np.inf, LOWEST])
def test_a_mask_ahead_of_an_argmax(mask):
    net = Net()
    a, b = vector(net), vector(net)
    design = c4ml.compile(net.model(net.op("ArgMax", net.op("Where", net.op("Greater", b, 0.0), a, mask), axis=1)))
    a, b = inputs_for(design)
    assert np.array_equal(design.predict(a, b)[..., 0], np.where(b > 0, a, mask).argmax(-1))


@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
@pytest.mark.parametrize("stride", [1, 3])
def test_padding_that_no_maximum_can_pick(fill, stride):
    net = Net()
    x = net.op("Mul", net.input(1, 1, 7, bits=8, scale=STEP), -1.0)
    y = net.op("MaxPool", net.op("Pad", x, ints(0, 0, 1, 0, 0, 1), fill), kernel_shape=[3], strides=[stride])

    def reference(x):
        padded = np.pad(-x, [(0, 0)] * 3 + [(1, 1)], constant_values=fill)
        return np.lib.stride_tricks.sliding_window_view(padded, 3, -1).max(-1)[..., ::stride]

    check(net, y, reference, STEP, equal=1)


def test_a_clip_at_a_distance_from_the_greatest_value():
    net = Net()
    x = vector(net)
    y = net.op("Clip", x, net.op("Sub", net.op("ReduceMax", x, keepdims=0), 2.5))
    check(net, y, lambda x: np.maximum(x, x.max(-1, keepdims=True) - 2.5), STEP, equal=1)


@pytest.mark.parametrize("alpha", [2.0, -1.5])
def test_celu(alpha):
    net = Net()
    y = net.op("Celu", vector(net), alpha=alpha)
    check(net, y, lambda x: np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0), 0.1, equal=1)


# Requantizers.


def test_a_fine_quantizer_at_any_scale_is_a_multiplier():
    net = Net()
    weights = net.weights(16, 3, bits=16, scale=1.46e-6)
    y = net.op("MatMul", vector(net, 16, 16, 2.0**-15), weights)
    exact = np.round(weights.value / single(1.46e-6)) * single(1.46e-6)
    design = check(net, y, lambda x: x @ exact, 2.0**-17, bits=16, equal=0.9995)
    assert blocks(design, "rescale")
    assert not any(block["rams"] for block in design.manifest["blocks"])


def test_a_wide_average_rounds_its_ties_to_even_with_no_table():
    net = Net()
    y = net.op("ReduceMean", net.input(1, 20, 6, bits=20, scale=1.0), ints(-1))
    design = c4ml.compile(net.model(net.quant(y, 20, 1.0)))
    (x,) = random_inputs(design, 50)
    assert np.array_equal(design.predict(x), np.round(total(x) / 6))
    assert "threshold" not in kinds(design)


@pytest.mark.parametrize(("bits", "equal", "most_rams"), [(8, 1, 0), (16, 0.97, 2)])
def test_many_channels_share_one_curve(bits, equal, most_rams):
    net = Net()
    (y, weights), bias = matrix(net, vector(net, scale=2.0**-7), 129), single(net.noise(129))
    y = net.op("Sigmoid", net.op("Add", y, bias))
    design = check(net, y, lambda x: sigmoid(x @ weights + bias), 1 / (2**bits - 1), bits, signed=0, equal=equal)
    assert sum(block["rams"] for block in design.manifest["blocks"]) <= most_rams


@pytest.mark.parametrize("bits", [8, 13, 18, 23])
def test_a_standard_tanh_table_keeps_its_error_and_its_ends(bits):
    tanh = tanh_table(2.0**-bits)
    x = np.random.default_rng(0).uniform(0, 10, 200_000)
    for nearby in (np.floor, np.ceil):
        codes = np.minimum(nearby(x / tanh.step), tanh.last).astype(np.int64)
        assert np.abs(tanh.table(codes) * tanh.unit - np.tanh(x)).max() <= 2.0**-bits
    assert (tanh.table(np.array([0, tanh.last])) * tanh.unit).tolist() == [0, 1]


def test_sigmoids_and_tanhs_of_any_scales_have_the_same_table():
    tables = set()
    for op, reference, gain, step in [("Sigmoid", sigmoid, 0.7, 2.0**-15), ("Tanh", np.tanh, 1.9, 3.1e-5)]:
        net = Net()
        y = net.op(op, net.op("Mul", vector(net, bits=24, scale=2.0**-19), gain))
        design = check(net, y, lambda x, f=reference, g=gain: f(x * single(g)), step, bits=16, equal=0.98)
        (block,) = (node.op for node in design._graph.nodes if isinstance(node.op, Interpolate))
        tables.add(np.stack([block.fractions, block.rises, block.bends]).tobytes())
    assert len(tables) == 1


def rescales(design):
    return [node.op for node in design._graph.nodes if isinstance(node.op, Rescale)]


def test_a_gate_of_two_matrices_takes_only_short_multipliers():
    net, terms, matrices = Net(), [], []
    for bits, steps in ((16, [13, 9, 11, 15]), (23, [11, 14, 13, 9])):
        weights = np.random.default_rng(bits).integers(-2047, 2048, (8, 4)) * np.array(steps) * 2.0**-15
        terms.append(net.op("MatMul", vector(net, bits=bits, scale=2.0 ** (2 - bits)), np.float32(weights)))
        matrices.append(weights)
    y = net.op("Sigmoid", net.op("Add", *terms))
    design = check(net, y, lambda x, h: sigmoid(x @ matrices[0] + h @ matrices[1]), 2.0**-16, bits=16, signed=0)
    assert max(block.slope_range.bits for block in rescales(design)) <= 16
    assert max(block.gives.bits for block in rescales(design)) <= 32


@pytest.mark.parametrize(("guard", "most_bits"), [(1e-12, 32), (1e-4, 63)])
def test_a_guard_ahead_of_a_root_takes_bits_only_if_it_shows(guard, most_bits):
    net = Net()
    a, b = (vector(net, bits=16, scale=2.0**-8) for _ in range(2))
    y = net.op("Sqrt", net.op("Add", net.op("Add", net.op("Mul", a, a), net.op("Mul", b, b)), guard))
    design = check(net, y, lambda a, b: np.sqrt(a * a + b * b + single(guard)), 2.0**-8, bits=16, signed=0)
    assert max(block.gives.bits for block in rescales(design)) <= most_bits


def test_a_long_normalisation_has_short_lines():
    net = Net()
    gain, bias = single(1 + net.noise(96) / 4), single(net.noise(96))
    y = net.op("LayerNormalization", vector(net, size=96, bits=16, scale=2.0**-10), np.float32(gain), np.float32(bias))

    def reference(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + single(1e-5)) * gain + bias

    (lines,) = (block for block in rescales(check(net, y, reference, 2.0**-12, bits=16)) if len(block.slopes) == 96)
    assert lines.slope_range.bits <= 26
    assert not np.any(lines.intercepts % 2 ** (lines.shift - 12))


# Shapes and sizes.


@needs_simulator
def test_tensors_with_no_axes():
    net = Net()
    y = net.op("Squeeze", matrix(net, vector(net), 1)[0])
    y = net.quant(net.op("Tanh", net.op("Mul", y, net.quant(net.raw_input(), 4, 0.125))), 6, 2.0**-5)
    design = c4ml.compile(net.model(y))
    inputs = random_inputs(design)
    assert design.predict(*inputs).shape == (6,)
    assert design.predict(inputs[0][0, 0], inputs[1][0]).shape == ()
    assert np.array_equal(design.simulate(*inputs), design.predict(*inputs))


@pytest.mark.parametrize("bits", [8, 20])
def test_activations_that_each_read_their_input_twice(bits):
    net = Net()
    y = vector(net, bits=bits, scale=2.0 ** (2 - bits))
    for _ in range(24):
        y = net.op("Mul", net.op("Mul", y, net.op("Sigmoid", y)), 1.25)

    def reference(x):
        for _ in range(24):
            x = 1.25 * x * sigmoid(x)
        return x

    check(net, y, reference, 1.0)


def test_a_chain_longer_than_pythons_stack():
    net = Net()
    y = vector(net)
    for _ in range(600):
        y = net.op("Sin", net.op("Mul", y, 1.01))

    def reference(x):
        for _ in range(600):
            x = np.sin(x * single(1.01))
        return x

    check(net, y, reference, 2.0**-8)


def test_an_exponential_whose_square_is_past_float64():
    net = Net()
    y = net.op("Exp", net.op("Sub", vector(net, 4, 14, 2.0**-4), vector(net, 4, 14, 2.0**-4 / 3)))
    check(net, y, lambda a, b: np.exp(a - b), 2.0**-13, bits=16, signed=0)


@pytest.mark.parametrize(("mode", "sign"), [("CEIL", 1), ("UP", 1), ("UP", -1), ("FLOOR", -1)])
@pytest.mark.parametrize("padding", [0, 2])
def test_a_softmaxs_tail_is_not_rounded_to_zero(mode, sign, padding):
    net = Net()
    x = net.op("Pad", vector(net, 4, 11, STEP), ints(0, 0, 0, padding), LOWEST)
    powers = net.op("Exp", net.op("Sub", x, net.op("ReduceMax", x, ints(-1))))
    shares = net.op("Div", powers, net.op("ReduceSum", powers, ints(-1)))
    design = c4ml.compile(net.model(net.quant(net.op("Mul", shares, float(sign)), 9, 2.0**-7, mode=mode)))
    (inputs,) = inputs_for(design)
    codes, expected = sign * design.predict(inputs) * 2**7, np.ceil(softmax(inputs) * 2**7)
    assert codes[..., :4].min() == 1
    assert not codes[..., 4:].any()
    assert np.abs(codes[..., :4] - expected).max() <= 1


@pytest.mark.parametrize("zero", [0, 1669])
def test_what_a_softmax_masks_is_not_rounded_up(zero):
    net = Net()
    kept = net.op("Or", net.op("Greater", vector(net, 6), 0.0), np.arange(6) < 2)
    x = net.op("Where", kept, vector(net, 6, 7, signed=0), -1e9)
    powers = net.op("Exp", net.op("Sub", x, net.op("ReduceMax", x, ints(-1))))
    shares = net.op("Div", powers, net.op("ReduceSum", powers, ints(-1)))
    design = c4ml.compile(net.model(net.quant(shares, 12, 2.0**-10, zero, signed=0, mode="CEIL")))
    keys, *others = inputs_for(design)
    assert np.array_equal(design.predict(keys, *others)[..., 2:] > 0, keys[..., 2:] > 0)
