"""From PyTorch to a running circuit: train a keyword spotter on synthesized speech, and test its Verilog.

    python examples/keywords.py [FOLDER]

It leaves keywords.onnx and the design in FOLDER, by default build/.
"""

import sys
from pathlib import Path

import brevitas.nn as qnn
import numpy as np
import torch
from speech import RATE, WORDS, speak
from torch import nn

import c4ml
import c4ml.torch

TRAINING_CLIPS, HELD_OUT_CLIPS, EPOCHS = 4000, 1000, 6
MELS, CHANNELS = 16, 24


def dataset(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    random, labels = np.random.default_rng(seed), np.arange(count) % len(WORDS)
    clips = np.stack([speak(list(WORDS)[label], random) for label in labels])
    return torch.tensor(clips, dtype=torch.float32), torch.tensor(labels)


def convolution(inputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        qnn.QuantConv1d(inputs, CHANNELS, 5, stride, bias=False, weight_bit_width=4),
        nn.BatchNorm1d(CHANNELS),
        qnn.QuantReLU(bit_width=4),
    )


def spotter() -> nn.Module:
    return nn.Sequential(
        qnn.QuantIdentity(bit_width=12, scaling_impl_type="const", scaling_init=1.0),  # the microphone's samples
        c4ml.torch.LogMelSpectrogram(RATE, n_fft=256, hop_length=128, n_mels=MELS, epsilon=0.05),
        qnn.QuantIdentity(bit_width=6, scaling_impl_type="const", scaling_init=8.0),
        convolution(MELS, stride=2),
        convolution(CHANNELS, stride=1),
        nn.MaxPool1d(10),
        nn.Flatten(),
        qnn.QuantLinear(CHANNELS, len(WORDS), weight_bit_width=4),
    )


def train(model: nn.Module, clips: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for epoch in range(EPOCHS):
        losses = []
        for batch in torch.randperm(len(clips)).split(50):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(clips[batch]), labels[batch])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        schedule.step()
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.3f}")
    model.eval()


def main(folder: Path) -> None:
    torch.manual_seed(0)
    train(model := spotter(), *dataset(TRAINING_CLIPS, seed=0))
    clips, labels = dataset(HELD_OUT_CLIPS, seed=1)

    c4ml.torch.export(model, clips[:1], folder / "keywords.onnx", input_names=["audio"], output_names=["scores"])
    design = c4ml.compile(folder / "keywords.onnx")
    design.write(folder / "keywords")

    in_pytorch, in_verilog = model(clips).argmax(dim=1).numpy(), design.simulate(clips).argmax(axis=1)
    for name, answers in {"PyTorch": in_pytorch, "Verilog": in_verilog}.items():
        print(f"{name}: {np.mean(answers == labels.numpy()):.1%} of {len(clips)} held-out clips")
    print(f"They give the same answer for {np.sum(in_pytorch == in_verilog)} clips.")
    print(f"A clip takes {design.manifest['interval_cycles']} clocks. The design is in {folder / 'keywords'}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
