"""Train a classifier of four synthetic sounds, from raw samples to a decision, and export it as QONNX.

    pip install torch brevitas onnxoptimizer
    python examples/train.py

It rewrites sounds.onnx and one WAV file for each class beside this script.
"""

from pathlib import Path
from typing import Any

import brevitas.nn as qnn
import numpy as np
import onnx
import torch
from brevitas.export import export_qonnx
from brevitas.inject.enum import ScalingImplType
from numpy.typing import NDArray
from scipy.io import wavfile

CLASSES = ("hum", "whistle", "chirp", "rattle")
RATE, FRAMES, POINTS, MELS, SAMPLE_BITS = 8000, 8, 128, 12, 12
EPOCHS = 20
HERE = Path(__file__).resolve().parent


def synthesize(name: str, random: np.random.Generator) -> NDArray[np.float64]:
    """One noisy clip, with full scale at 1."""
    time = np.arange(FRAMES * POINTS) / RATE

    def tone(hertz: Any) -> NDArray[np.float64]:
        return np.sin(2 * np.pi * (hertz * time + random.random()))

    if name == "hum":
        base = random.uniform(100, 250)
        wave = np.sum([tone(base * harmonic) / harmonic for harmonic in range(1, 5)], axis=0)
    elif name == "whistle":
        wave = tone(random.uniform(1200, 3200))
    elif name == "chirp":
        wave = tone(random.uniform(300, 900) + random.uniform(1500, 2800) * time / time[-1] / 2)
    else:
        wave = random.normal(size=time.size) * (tone(random.uniform(15, 40)) > 0.3)
    wave = wave / np.abs(wave).max() + random.normal(size=time.size) * random.uniform(0.01, 0.15)
    return wave / np.abs(wave).max() * random.uniform(0.2, 0.99)


def mel_bank() -> NDArray[np.float64]:
    mels = np.linspace(0, np.log1p(RATE / 2 / 700), MELS + 2)
    edges, hertz = 700 * np.expm1(mels), np.fft.rfftfreq(POINTS, 1 / RATE)
    return np.stack([np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(MELS)])


def _export_as(op_type: str, graph: Any, x: Any, table: Any, *sizes: int) -> Any:
    constants = (graph.op("Constant", value_t=torch.tensor(size)) for size in sizes)
    return graph.op(f"chisel4ml.preprocess::{op_type}", x, table, *constants)


class Spectrum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, window: Any) -> Any:
        return torch.fft.fft(x * window).real

    @staticmethod
    def symbolic(graph: Any, x: Any, window: Any) -> Any:
        return _export_as("FFTreal", graph, x, window, POINTS, FRAMES).setType(x.type())


class LogMel(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, banks: Any) -> Any:
        return torch.floor(torch.log2((x[..., : POINTS // 2 + 1] + 1) ** 2 @ banks.T))

    @staticmethod
    def symbolic(graph: Any, x: Any, banks: Any) -> Any:
        return _export_as("lmfe", graph, x, banks, POINTS, MELS, FRAMES).setType(x.type().with_sizes([1, FRAMES, MELS]))


def fixed(bits: int, step: float = 1.0) -> Any:
    """A signed quantizer whose step is not learned."""
    reach = step * 2 ** (bits - 1)
    return qnn.QuantIdentity(bit_width=bits, scaling_impl_type=ScalingImplType.CONST, scaling_init=reach)


class Sounds(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(POINTS))
        self.register_buffer("banks", torch.tensor(mel_bank(), dtype=torch.float32))
        self.samples, self.spectrum, self.energies = fixed(SAMPLE_BITS), fixed(16, step=8.0), fixed(7)
        self.classifier = torch.nn.Sequential(
            torch.nn.Flatten(),
            qnn.QuantLinear(FRAMES * MELS, 16, bias=False, weight_bit_width=4),
            torch.nn.BatchNorm1d(16),
            qnn.QuantReLU(bit_width=4),
            qnn.QuantLinear(16, len(CLASSES), bias=True, weight_bit_width=4),
        )

    def forward(self, x: Any) -> Any:
        spectrum = self.spectrum(Spectrum.apply(self.samples(x), self.window))
        return self.classifier(self.energies(LogMel.apply(spectrum, self.banks)))


def dataset(count: int, random: np.random.Generator) -> tuple[Any, Any]:
    labels = random.integers(len(CLASSES), size=count)
    clips = np.stack([synthesize(CLASSES[label], random) for label in labels]) * 2 ** (SAMPLE_BITS - 1)
    return torch.tensor(clips, dtype=torch.float32).reshape(count, FRAMES, POINTS), torch.tensor(labels)


def main() -> None:
    torch.manual_seed(0)
    random, model = np.random.default_rng(0), Sounds()
    clips, labels = dataset(12000, random)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(clips)).split(100):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(clips[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()

    model.eval()
    clips, labels = dataset(1000, random)
    print(f"accuracy on 1000 new clips: {(model(clips).argmax(1) == labels).float().mean():.1%}")
    exported = export_qonnx(model, clips[:1], input_names=["audio"], output_names=["scores"], dynamo=False)
    onnx.save(exported, HERE / "sounds.onnx")
    for name in CLASSES:
        wavfile.write(HERE / f"{name}.wav", RATE, np.round(synthesize(name, random) * 32767).astype(np.int16))


if __name__ == "__main__":
    main()
