"""Train a classifier of four synthetic sounds, from raw samples to a decision, and export it as QONNX.

    python examples/train.py

It rewrites sounds.onnx and one WAV file for each class beside this script.
"""

from pathlib import Path
from typing import Any

import brevitas.nn as qnn
import numpy as np
import torch
from brevitas.inject.enum import ScalingImplType
from numpy.typing import NDArray
from scipy.io import wavfile

import c4ml.torch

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


def fixed(bits: int, step: float = 1.0) -> Any:
    """A signed quantizer whose step is not learned."""
    reach = step * 2 ** (bits - 1)
    return qnn.QuantIdentity(bit_width=bits, scaling_impl_type=ScalingImplType.CONST, scaling_init=reach)


def classifier() -> torch.nn.Module:
    return torch.nn.Sequential(
        fixed(SAMPLE_BITS),
        c4ml.torch.FFTReal(torch.hann_window(POINTS)),
        fixed(16, step=8.0),
        c4ml.torch.LMFE(c4ml.torch.mel_filter_banks(RATE, POINTS, MELS)),
        fixed(7),
        torch.nn.Flatten(),
        qnn.QuantLinear(FRAMES * MELS, 16, bias=False, weight_bit_width=4),
        torch.nn.BatchNorm1d(16),
        qnn.QuantReLU(bit_width=4),
        qnn.QuantLinear(16, len(CLASSES), bias=True, weight_bit_width=4),
    )


def dataset(count: int, random: np.random.Generator) -> tuple[Any, Any]:
    labels = random.integers(len(CLASSES), size=count)
    clips = np.stack([synthesize(CLASSES[label], random) for label in labels]) * 2 ** (SAMPLE_BITS - 1)
    return torch.tensor(clips, dtype=torch.float32).reshape(count, FRAMES, POINTS), torch.tensor(labels)


def main() -> None:
    torch.manual_seed(0)
    random, model = np.random.default_rng(0), classifier()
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
    c4ml.torch.export(model, clips[:1], HERE / "sounds.onnx", input_names=["audio"], output_names=["scores"])
    for name in CLASSES:
        wavfile.write(HERE / f"{name}.wav", RATE, np.round(synthesize(name, random) * 32767).astype(np.int16))


if __name__ == "__main__":
    main()
