"""The layers: their values, their gradients, and their way through both exporters to Verilog."""

import numpy as np
import pytest
import torch
from brevitas.export import export_qonnx
from brevitas.quant import Int8ActPerTensorFloat
from checks import by_qonnx, needs_simulator
from modules import by_brevitas, each_exporter, fixed, op_types, samples
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.util.cleanup import cleanup_model
from torch import nn

import c4ml
from c4ml import generate, transform
from c4ml.preprocess.fft_torch_op import FFTreal_layer
from c4ml.preprocess.lmfe_torch_op import lmfe_layer
from c4ml.torch import FFT, ISTFT, LMFE, FFTReal, LogMelSpectrogram, mel_filter_banks, ops


def doubles(*shape):
    return (torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(1)) + 0.5).requires_grad_()


CALLS = {
    "fft": (ops.fft, (doubles(2, 8, 2), False)),
    "one-sided fft": (ops.fft, (doubles(2, 6, 1), True)),
    "fft_real": (ops.fft_real, (doubles(2, 3, 8), doubles(8), 8, 3)),
    "lmfe": (ops.lmfe, (doubles(2, 3, 8), doubles(2, 5), 8, 2, 3)),
    "log_mel": (ops.log_mel, (doubles(2, 20), doubles(8), doubles(3, 5), 4, 0.1)),
    "istft": (ops.istft, (doubles(2, 4, 5, 2), doubles(8), 3)),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_op_has_a_true_schema_fake_kernel_and_gradient(name):
    op, arguments = CALLS[name]
    assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}
    assert name == "lmfe" or torch.autograd.gradcheck(op, arguments)


def test_lmfe_passes_the_gradient_straight_through_its_floor_and_past_an_empty_band():
    x, banks = doubles(1, 3, 8), torch.tensor([[0, 1, 0.5, 0, 0], [0] * 5])
    smooth = torch.log2((x[..., :5] + 1) ** 2 @ banks[0].double())
    energies = LMFE(banks)(x)
    assert torch.equal(energies[..., 0], smooth.floor())
    assert energies[..., 1].isneginf().all()
    assert torch.allclose(*(torch.autograd.grad(y.clamp(min=-9).sum(), x)[0] for y in (energies, smooth)))


def test_the_spectrogram_is_that_of_torch_stft():
    x = torch.randn(3, 500)
    power = torch.stft(x, 100, 40, window=torch.hann_window(100), center=False, return_complex=True).abs() ** 2
    expected = torch.log(mel_filter_banks(8000, 100, 10, 50, 3500) @ power + 0.5)
    assert torch.allclose(
        LogMelSpectrogram(8000, 100, 40, 10, f_min=50, f_max=3500, epsilon=0.5)(x), expected, atol=1e-4
    )


def test_the_inverse_stft_is_that_of_torch_without_its_unfinished_ends():
    spectrum, window = torch.randn(3, 17, 9, dtype=torch.complex64), torch.hamming_window(32)
    assert torch.allclose(
        ISTFT(32, 16)(spectrum), torch.istft(spectrum, 32, 16, window=torch.hann_window(32)), atol=1e-6
    )
    whole = torch.istft(spectrum, 32, 10, window=window, center=False)
    assert torch.allclose(ISTFT(32, 10, window)(torch.view_as_real(spectrum)), whole[:, 22:-22], atol=1e-6)
    for call in (lambda: ISTFT(32, 32), lambda: ISTFT(32, 33), lambda: ISTFT(32, 16)(spectrum[:, :16])):
        with pytest.raises(c4ml.C4mlError):
            call()


@pytest.mark.parametrize(("scale", "low", "middle", "high"), [("htk", 0, 700, 2100), ("slaney", 0, 1000, 2805)])
def test_a_band_peaks_half_way_on_its_scale(scale, low, middle, high):
    (band,) = mel_filter_banks(8000, 8000, 1, low, high, scale)
    assert (band.argmax(), band.nonzero().min(), band.nonzero().max()) == (middle, low + 1, high - 1)


@pytest.mark.parametrize(
    "layer",
    [nn.Sequential(FFTReal(np.hamming(32)), LMFE(mel_filter_banks(8000, 32, 4))), LogMelSpectrogram(8000, 16, 8, 3)],
    ids=["fft and lmfe", "log-mel"],
)
def test_a_layer_ahead_of_the_spectrum_learns_through_it(layer):
    torch.manual_seed(0)
    x, gains = torch.randn(64, 1, 32) * 10, nn.Parameter(torch.ones(32))
    wanted, optimizer, losses = layer(x * 4), torch.optim.Adam([gains], 0.1), []
    for _ in range(80):
        optimizer.zero_grad()
        losses.append(nn.functional.mse_loss(layer(x * gains), wanted))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 5


LAYERS = {
    "DFT": (lambda: [FFT(), fixed(10, 16.0)], (16, 2), 16.0),
    "FFTreal": (lambda: [FFTReal(np.hamming(32)), fixed(12, 4.0)], (2, 32), 4.0),
    "lmfe": (lambda: [LMFE(mel_filter_banks(8000, 32, 4)), fixed(6)], (2, 32), 1.0),
    "LogMelSpectrogram": (lambda: [LogMelSpectrogram(8000, 32, 16, 4, epsilon=100), fixed(7, 0.25)], (80,), 0.25),
    "ISTFT": (lambda: [ISTFT(16, 4), fixed(9, 0.5)], (9, 6, 2), 0.5),
}


@needs_simulator
@each_exporter
@pytest.mark.parametrize("op_type", LAYERS)
def test_a_layer_is_one_node_on_which_pytorch_qonnx_and_the_verilog_agree(op_type, dynamo):
    layers, shape, step = LAYERS[op_type]
    module, x = nn.Sequential(fixed(10, return_quant_tensor=True), *layers()).eval(), samples(10, 100, *shape)
    model = by_brevitas(module, x[:1], dynamo)
    assert [name for name in op_types(model) if name != "Transpose" or op_type != "ISTFT"] == [op_type]
    expected = module(x).detach().numpy()
    assert len(np.unique(expected)) > 3
    cleaned = cleanup_model(ModelWrapper(model, make_deepcopy=True)).model
    assert np.mean(by_qonnx(cleaned, x.numpy()[:, None])[:, 0] == expected) > 0.99
    errors = np.abs(c4ml.compile(model).simulate(x) - expected) / step
    assert errors.max() <= 1
    assert np.mean(errors == 0) >= 0.9


def test_the_fft_exports_in_an_older_opset():
    module, x = nn.Sequential(fixed(8), FFT(onesided=True), fixed(12)), samples(8, 2, 3, 8, 1)
    design = c4ml.compile(export_qonnx(module, x[:1], dynamo=False, opset_version=17))
    assert np.abs(design.predict(x) - module(x).detach().numpy()).max() <= 1


def integers(bits):
    return Int8ActPerTensorFloat.let(bit_width=bits, scaling_impl_type="const", scaling_init=2.0 ** (bits - 1))


@needs_simulator
@each_exporter
def test_a_chisel4ml_script_runs(dynamo):
    module = nn.Sequential(
        FFTreal_layer(128, 4, torch.from_numpy(np.hamming(128)), input_quant=integers(12), output_quant=integers(31)),
        lmfe_layer(fft_size=128, num_mels=10, num_frames=4, input_quant=None, output_quant=integers(8)),
    )
    frames = samples(12, 4, 128).double()
    model = cleanup_model(ModelWrapper(by_brevitas(module, torch.randn(1, 4, 128), dynamo)))
    assert op_types(model) == ["FFTreal", "lmfe"]
    lbir = transform.qonnx_to_lbir(model)
    circuit = generate.circuit(generate.accelerators(lbir, minimize="area"), lbir)
    assert np.array_equal(circuit(frames.numpy()), module(frames[None])[0].detach())


@pytest.mark.parametrize(
    "call",
    [
        lambda: FFT()(torch.zeros(8, 3)),
        lambda: FFT()(torch.zeros(8, 1, dtype=torch.complex64)),
        lambda: FFT(onesided=True)(torch.zeros(8, 2)),
        lambda: FFTReal(np.ones(8))(torch.zeros(1, 2, 16)),
        lambda: FFTreal_layer(16, 2, np.ones(8)),
        lambda: LMFE(np.ones((2, 9)))(torch.zeros(1, 2, 8)),
        lambda: LogMelSpectrogram(8000, 32, 16, 4)(torch.zeros(1, 31)),
        lambda: LogMelSpectrogram(8000, 32, 16, 4, epsilon=0),
        lambda: mel_filter_banks(8000, 32, 4, f_min=5000),
    ],
)
def test_misuse_is_refused(call):
    with pytest.raises(c4ml.C4mlError):
        call()
