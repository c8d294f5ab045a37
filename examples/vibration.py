"""Tell a machine's faults from the spectrum of its vibration, in PyTorch and then in Verilog.

python examples/vibration.py [FOLDER]
"""

import sys
from pathlib import Path

import brevitas.nn as qnn
import numpy as np
import torch
from torch import nn

import c4ml
import c4ml.torch

POINTS = 128
# The strength of each multiple of the shaft's speed. A worn bearing rings between them.
ORDERS = np.array([1, 2, 3, 5.4])
FAULTS = {"none": [2, 1, 0.5, 0], "imbalance": [5, 1, 0.5, 0], "misalignment": [2, 4, 2, 0], "bearing": [2, 1, 0.5, 2]}


def dataset(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    random, labels = np.random.default_rng(seed), np.arange(count) % len(FAULTS)
    strengths = np.array(list(FAULTS.values()))[labels] * random.uniform(0.7, 1.3, (count, len(ORDERS)))
    turns = np.multiply.outer(random.uniform(6, 9, (count, 1)) * ORDERS, np.arange(POINTS) / POINTS)
    waves = strengths[..., None] * np.sin(2 * np.pi * (turns + random.random((count, len(ORDERS), 1))))
    signals = (waves.sum(axis=1) + random.normal(0, 2, (count, POINTS))) / 16
    return torch.tensor(signals[..., None], dtype=torch.float32), torch.tensor(labels)


class Monitor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.sensor = qnn.QuantIdentity(bit_width=10, scaling_impl_type="const", scaling_init=1.0)
        self.fft = c4ml.torch.FFT(onesided=True)
        self.classifier = nn.Sequential(
            qnn.QuantReLU(bit_width=5, scaling_impl_type="const", scaling_init=16.0),
            qnn.QuantLinear(POINTS // 2 + 1, 16, weight_bit_width=4),
            qnn.QuantReLU(bit_width=4),
            qnn.QuantLinear(16, len(FAULTS), weight_bit_width=4),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.fft(self.sensor(x)).norm(dim=-1))


def main(folder: Path) -> None:
    torch.manual_seed(0)
    model, (signals, labels) = Monitor(), dataset(4000, seed=0)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for batch in torch.randint(len(signals), (600, 50)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(signals[batch]), labels[batch]).backward()
        optimizer.step()

    signals, labels = dataset(500, seed=1)
    c4ml.torch.export(model.eval(), signals[:1], folder / "vibration.onnx")
    design = c4ml.compile(folder / "vibration.onnx")
    for name, scores in {"PyTorch": model(signals).detach().numpy(), "Verilog": design.simulate(signals)}.items():
        print(f"{name}: {np.mean(scores.argmax(axis=1) == labels.numpy()):.1%} of {len(signals)} held-out signals")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
