"""`build` warns of a design that is right but poor, and the remedy that it names works."""

import re

import numpy as np
import onnx
import pytest
from checks import by_qonnx, random_inputs
from nets import Net, complex_fft, ints, log_mel, mlp, spotter
from test_cli import c4ml_command

import c4ml


def warning(design):
    (found,) = design.manifest["warnings"]
    assert found in design.manifest["notes"]
    return found


def suggested_type(text):
    return re.search(r"--output-type '(.*?)'", text)[1]


def relative_error(model, design):
    inputs = random_inputs(design)
    expected = by_qonnx(model, *inputs)
    return np.abs(design.predict(*inputs) - expected).max() / np.abs(expected).max()


def float_layers(*matrices):
    net = Net()
    x = net.input(1, len(matrices[0]), bits=8)
    for weights in matrices:
        x = net.op("MatMul", x, weights)
    return net.model(x)


def test_an_output_with_little_signal_names_a_type_that_fits():
    # The second layer undoes the first, which a range that goes element by element cannot see.
    mixing = 1 + np.random.default_rng(0).normal(size=(4, 4)) / 2000
    design = c4ml.compile(model := float_layers(mixing, np.linalg.inv(mixing)))
    assert "Little signal" in warning(design)
    mended = c4ml.compile(model, output_type=suggested_type(warning(design)))
    assert not [text for text in mended.manifest["warnings"] if text.startswith("Output")]
    assert relative_error(model, mended) < 1e-2 < relative_error(model, design)


def test_an_output_type_that_saturates_names_one_that_does_not(tmp_path):
    onnx.save(model := mlp(), path := tmp_path / "model.onnx")
    done = c4ml_command("build", path, "-o", tmp_path / "design", "--output-type", "FIXED<12,2>")
    assert done.exit_code == 0
    assert re.search(r"Warning: Output 'Add8_0' saturates on \d+% .* holds -2 to 1.999", done.stdout)
    mended = c4ml.compile(model, output_type=suggested_type(done.stdout))
    assert not mended.manifest["warnings"]
    assert relative_error(model, mended) < 1e-2


def scales_for_each_channel(net):
    return net.dense(net.quant(net.raw_input(1, 48), 8, net.rng.uniform(0.1, 1, 48)), 48)


def a_wide_input(net):
    return net.dense(net.input(1, 48, bits=32), 48, bits=8)


def a_transpose(net):
    x = net.op("Transpose", net.quant(net.dense(net.input(1, 128, 2, bits=8), 128), 8), perm=[0, 2, 1])
    return net.dense(x, 1)


def a_fine_function_for_each_channel(net):
    x = net.op("Mul", net.input(1, 64, bits=8, scale=2.0**-6), np.linspace(0.5, 1.5, 64))
    return net.quant(net.op("Tanh", x), 12, 2.0**-11)


@pytest.mark.parametrize(
    ("output", "remedy"),
    [
        (scales_for_each_channel, r"weights are \d\d bits wide.* a single scale"),
        (a_wide_input, "gives 32 bits"),
        (a_transpose, r"the Transpose 'Transpose\d'"),
        (a_fine_function_for_each_channel, "steps of a 12-bit result"),
    ],
)
def test_a_block_that_takes_most_of_the_area_is_explained(output, remedy):
    net = Net()
    assert re.search(rf"takes \d+% of the area.*{remedy}", warning(c4ml.compile(net.model(output(net)))))


def power_spectrum():
    net = Net()
    spectrum = net.op("DFT", net.input(1, 64, 1, bits=8), None, np.int64(1), onesided=1)
    return net.model(net.op("ReduceSumSquare", spectrum, ints(-1)))


@pytest.mark.parametrize(
    "model",
    [
        mlp(),
        complex_fft(64),
        log_mel(),
        spotter(16),
        float_layers(np.random.default_rng(0).normal(size=(8, 8))),
        power_spectrum(),
    ],
)
def test_ordinary_models_get_no_warning(model):
    assert c4ml.compile(model, check=False).manifest["warnings"] == []
