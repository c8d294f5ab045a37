"""`build` refuses a design that differs from its model, and none that the contract excuses."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from checks import check_numpy
from nets import Net, ints, mlp, spotter
from test_cli import c4ml_command

import c4ml
from c4ml.blocks.checkpoint import Accuracy, Checkpoint
from c4ml.blocks.delay_buffer import DelayBuffer
from c4ml.errors import HardwareError
from c4ml.frontend.evaluation import Evaluator
from c4ml.frontend.loading import load_model
from c4ml.lowering.lower import lower
from c4ml.verification.selfcheck import check_design


def refusal(built, model, label=None, **options):
    """The check's message when the design for `built` is held to `model`, with every stretch labelled `label`."""
    graph = c4ml.compile(built, **options)._graph
    for index, node in enumerate(graph.nodes):
        if label is not None and isinstance(node.op, Checkpoint):
            graph.nodes[index] = replace(node, op=replace(node.op, accuracy=label))
    with pytest.raises(HardwareError) as caught:
        check_design(load_model(model, expand=False), graph, graph)
    return str(caught.value)


@pytest.fixture
def faulty_compiler(monkeypatch):
    """It rounds down where the model rounds to the nearest."""

    def faulty(graph, *arguments, **keywords):
        *_, last = (index for index, node in enumerate(graph.nodes) if hasattr(node.op, "rounding"))
        graph.nodes[last] = replace(graph.nodes[last], op=replace(graph.nodes[last].op, rounding="FLOOR"))
        return lower(graph, *arguments, **keywords)

    monkeypatch.setattr("c4ml.passes.hardware.lower", faulty)


def test_a_wrong_design_exits_1_with_nothing_written(tmp_path, faulty_compiler):
    onnx.save(mlp(), tmp_path / "model.onnx")
    done = c4ml_command("build", tmp_path / "model.onnx", "-o", tmp_path / "design")
    assert done.exit_code == 1
    assert "tensor 'Quant5_0' (node 'Quant5') is -1 steps from the model" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert c4ml_command("build", tmp_path / "model.onnx", "-o", tmp_path / "design", "--no-check").exit_code == 0


def test_an_endless_design_is_held_to_its_model(faulty_compiler):
    with pytest.raises(HardwareError, match="steps from the model"):
        c4ml.compile(spotter(16), stream=16)


def test_an_endless_design_is_held_to_its_windows(monkeypatch):
    right = DelayBuffer.evaluate
    monkeypatch.setattr(DelayBuffer, "evaluate", lambda self, *inputs: np.roll(right(self, *inputs), 1, axis=0))
    net = Net()
    with pytest.raises(HardwareError, match="differs from that of its whole window"):
        c4ml.compile(net.model(net.conv(net.input(1, 2, 16), 2, [3])), stream=2)


def test_the_check_changes_no_byte():
    assert c4ml.compile(mlp())._files == c4ml.compile(mlp(), check=False)._files


def test_a_fault_that_only_silence_shows_is_found():
    def sign_of_sum(bias):
        net = Net()
        total = net.op("Add", net.input(1, 4, bits=12, scale=0.1), net.input(1, 4, bits=12, scale=0.37))
        return net.model(net.op("BipolarQuant", net.op("Add", total, bias), 1.0))

    assert "(silence)" in refusal(sign_of_sum(-1e-4), sign_of_sum(0.0))


def test_a_misreading_that_the_reference_shares_is_found_by_onnxruntime(monkeypatch):
    net = Net()
    model = net.model(net.op("Transpose", net.input(1, 3, 3), perm=[0, 2, 1]))
    right = Evaluator.run

    def misread(self, node, inputs, *others):
        return [inputs[0]] if node.op_type == "Transpose" else right(self, node, inputs, *others)

    monkeypatch.setattr(Evaluator, "run", misread)
    with pytest.raises(HardwareError, match=r"node 'Transpose1', a Transpose\) is .* in onnxruntime"):
        c4ml.compile(model)


@pytest.mark.parametrize("label", list(Accuracy))
def test_no_label_excuses_a_quantized_layer(label):
    def layer(bias):
        net = Net()
        return net.model(net.quant(net.op("Add", net.dense(net.input(1, 12), 8), bias), 8, 0.5))

    assert "steps from the model" in refusal(layer(0.0), layer(0.005), label)


def spectrum(net, points=16, bits=8):
    return net.op("DFT", net.input(1, points, 1, bits=bits, scale=0.1), None, np.int64(1), onesided=1)


def power(net):
    return net.op("ReduceSumSquare", spectrum(net), ints(-1), keepdims=0)


@pytest.mark.parametrize("noise", [None, 0.2, 8, 1024])
def test_argmax_is_not_argmin_at_any_noise(noise):
    def strongest_bin(op_type):
        net = Net()
        return net.model(net.op("Identity", net.op(op_type, power(net), axis=1)))

    assert "where the model gives" in refusal(strongest_bin("ArgMax"), strongest_bin("ArgMin"), noise=noise)


def test_more_noise_scales_the_statistics_and_does_not_drop_them():
    def shifted(steps):
        net = Net()
        return net.model(net.quant(net.op("Add", spectrum(net), steps), 12, 1.0))

    assert "random inputs" in refusal(shifted(0.0), shifted(0.6), noise=0.2)


@pytest.mark.parametrize("scale", [0.25, 0.1])
def test_a_tie_that_float32_computes_exactly_is_not_excused(scale):
    def compared(op_type):
        net = Net()
        return net.model(net.op("Cast", net.op(op_type, *(net.input(1, 8, scale=scale) for _ in "ab")), to=1))

    assert "where the model gives" in refusal(compared("Greater"), compared("GreaterOrEqual"))


def test_a_tie_that_float64_itself_rounds_is_excused():
    net, unit = Net(), np.float32(46.875)
    x = net.input(1, 4, bits=20, scale=1.32483e8, signed=0)
    codes = net.rng.integers(-40, 40, (3, 24))
    weights = net.quant(net.constant(np.vstack([codes, -codes.sum(axis=0)]) * unit), 8, unit)
    design = c4ml.compile(net.model(net.op("BipolarQuant", net.op("MatMul", x, weights), 1.0)))
    assert np.all(design.predict(np.full(4, 1e15)) == 1)  # each sum is zero


def test_a_comparison_of_noisy_values_may_not_move_its_edge():
    def detector(threshold):
        net = Net()
        return net.model(net.op("Cast", net.op("Greater", spectrum(net), threshold), to=1))

    assert "where the model gives" in refusal(detector(10.0), detector(11.0), Accuracy.CHOICE)


def local_mean(net, x):
    return net.op("AveragePool", x, kernel_shape=[5], pads=[2, 2], count_include_pad=1)


def cfar(net, x):
    return net.op("Greater", x, net.op("Mul", local_mean(net, x), 2.0))


def cells(net, scale=0.1):
    return net.input(1, 1, 48, bits=3, scale=scale, signed=0)


def detections(net):
    return net.op("Cast", cfar(net, cells(net)), to=1)


def detections_on_a_binary_grid(net):
    return net.op("Cast", cfar(net, cells(net, 1.0)), to=1)


def a_jump_behind_a_tie(net):
    x = cells(net)
    return net.quant(net.op("Where", cfar(net, x), net.op("Mul", x, 50.0), -9.0), 8, 0.5)


def many_ties_in_one_sum(net):
    x = cells(net)
    return net.quant(net.dense(net.op("Sign", net.op("Sub", x, local_mean(net, x))), 4), 8, 0.125)


def equality_with_a_mean(net):
    x = cells(net)
    return net.op("Cast", net.op("Equal", x, local_mean(net, x)), to=1)


def a_sum_that_cancels(net):
    total = net.op("MatMul", net.input(1, 16, bits=8, scale=0.1, zero=1), net.weights(16, 64, bits=2, scale=0.3))
    return net.op("Cast", net.op("Equal", total, 0.0), to=1)


def a_floor_inside(net):
    return net.quant(net.op("Mul", net.op("Floor", net.op("Mul", local_mean(net, cells(net)), 10.0)), 9.0), 8, 1.0)


def a_choice_among_means(net):
    return net.op("ArgMax", local_mean(net, cells(net)), axis=2)


def a_detector_on_a_spectrum(net):
    bins = net.op("Unsqueeze", power(net), ints(1))
    return net.quant(net.op("Where", cfar(net, bins), 50.0, -9.0), 8, 0.5)


def a_floor_of_a_spectrum(net):
    return net.quant(net.op("Mul", net.op("Floor", spectrum(net)), 4.0), 12, 1.0)


def the_logarithm_of_empty_bins(net):
    return net.quant(net.op("Log", power(net)), 8, 0.5)


def rounding_away_from_a_noisy_zero(net):
    return net.quant(spectrum(net, 64), 10, 1.0, mode="UP")


@pytest.mark.parametrize(
    "output",
    [
        detections,
        detections_on_a_binary_grid,
        a_jump_behind_a_tie,
        many_ties_in_one_sum,
        equality_with_a_mean,
        a_sum_that_cancels,
        a_floor_inside,
        a_choice_among_means,
        a_detector_on_a_spectrum,
        a_floor_of_a_spectrum,
        the_logarithm_of_empty_bins,
        rounding_away_from_a_noisy_zero,
    ],
)
def test_what_float32_or_the_noise_decides_is_excused(output):
    net = Net()
    check_numpy(c4ml.compile(net.model(output(net))))
