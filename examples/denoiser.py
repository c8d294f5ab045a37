"""Audio in, audio out: train a network that masks noise out of a spectrum, and clean a WAV file with its Verilog.

    python examples/denoiser.py [FOLDER]

It leaves denoiser.onnx, the design, noisy.wav and cleaned.wav in FOLDER, by default build/.
"""

import subprocess
import sys
from pathlib import Path

import brevitas.nn as qnn
import numpy as np
import torch
from scipy.io import wavfile
from speech import RATE, WORDS, Signal, talk
from torch import nn

import c4ml
import c4ml.torch

TRAINING_CLIPS, EPOCHS = 600, 8
FRAME, HOP, MELS, HIDDEN, TAPS = 256, 128, 24, 32, 3
FIRST = (TAPS - 1) * HOP + FRAME - HOP  # the input sample with which a window's result begins
DELAY = FRAME - HOP  # of the endless stream, in samples


def fixed_point(bits: int, full_scale: float) -> nn.Module:
    return qnn.QuantIdentity(bit_width=bits, scaling_impl_type="const", scaling_init=full_scale)


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.microphone, self.speaker = fixed_point(12, 1.0), fixed_point(12, 1.0)
        self.register_buffer("window", torch.hann_window(FRAME))
        self.register_buffer("bank", c4ml.torch.mel_filter_banks(RATE, FRAME, MELS))
        self.mask = nn.Sequential(
            fixed_point(6, 8.0),
            qnn.QuantConv1d(MELS, HIDDEN, TAPS, bias=False, weight_bit_width=4),  # unpadded, so it keeps its state
            nn.BatchNorm1d(HIDDEN),
            qnn.QuantReLU(bit_width=5),
            qnn.QuantConv1d(HIDDEN, FRAME // 2 + 1, 1, weight_bit_width=4),
            qnn.QuantSigmoid(bit_width=5),
        )
        self.inverse = c4ml.torch.ISTFT(FRAME, HOP)

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        bins = torch.stft(self.microphone(audio), FRAME, HOP, window=self.window, center=False, return_complex=True)
        spectrum = torch.view_as_real(bins)
        mask = self.mask(torch.log(self.bank @ spectrum.square().sum(-1) + 0.02))
        return self.speaker(self.inverse(spectrum[:, :, TAPS - 1 :] * mask[..., None]))


def in_noise(clean: Signal, random: np.random.Generator, snr_db: float) -> Signal:
    """A hiss, or anything from there to a rumble."""
    tilt = (0.05 + np.fft.rfftfreq(len(clean))) ** -random.uniform(0, 1)
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=len(clean))) * tilt)
    return np.clip(clean + noise * clean.std() / noise.std() * 10 ** (-snr_db / 20), -1, 0.999)


def train(model: nn.Module, random: np.random.Generator) -> None:
    speech = [talk([word], random) for word in random.choice(list(WORDS), TRAINING_CLIPS)]
    clean = torch.tensor(np.stack(speech), dtype=torch.float32)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for epoch in range(EPOCHS):
        noisy = torch.tensor(np.stack([in_noise(clip, random, random.uniform(-3, 10)) for clip in speech])).float()
        for batch in torch.randperm(len(clean)).split(20):
            optimizer.zero_grad()
            errors = model(noisy[batch]) - clean[batch, FIRST:-DELAY]
            loss = 10 * errors.square().mean(dim=1).log10().mean()
            loss.backward()
            optimizer.step()
        schedule.step()
        print(f"epoch {epoch + 1}: error {loss.item():.1f} dB")
    model.eval()


def snr_db(signal: Signal, clean: Signal) -> float:
    return float(10 * np.log10(np.sum(clean**2) / np.sum((signal - clean) ** 2)))


def main(folder: Path) -> None:
    torch.manual_seed(0)
    train(model := Denoiser(), np.random.default_rng(0))
    example, path = torch.zeros(1, FIRST + 2 * FRAME), folder / "denoiser.onnx"
    c4ml.torch.export(model, example, path, input_names=["noisy"], output_names=["cleaned"])
    design = c4ml.compile(path, stream=HOP, sample_rate=RATE, clock="2.048MHz")
    design.write(folder / "denoiser")

    random = np.random.default_rng(1)
    clean = talk(list(WORDS), random)
    noisy_file, cleaned_file = folder / "noisy.wav", folder / "cleaned.wav"
    wavfile.write(noisy_file, RATE, np.round(in_noise(clean, random, 3) * 2**15).astype(np.int16))
    subprocess.run(
        [sys.executable, "-m", "c4ml", "run", folder / "denoiser", noisy_file, "-o", cleaned_file], check=True
    )

    noisy, cleaned = (wavfile.read(file)[1] / 2**15 for file in (noisy_file, cleaned_file))
    in_pytorch = model(torch.tensor(noisy[None], dtype=torch.float32))[0].detach().numpy()
    before = snr_db(noisy[FIRST:-DELAY], clean[FIRST:-DELAY])
    print(f"The noisy file has an SNR of {before:.2f} dB.")
    for name, signal in {"PyTorch": in_pytorch, "Verilog": cleaned[FIRST + DELAY :]}.items():
        print(f"{name}: a gain of {snr_db(signal, clean[FIRST:-DELAY]) - before:.2f} dB")
    print(f"A hop's sound leaves {design.manifest['latency_us']:.0f} microseconds after its last sample.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
