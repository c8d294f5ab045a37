"""The radix-2² decimation-in-frequency FFT in fixed point: widths from an error budget, and the bit-true model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import ceil, hypot, log2, sqrt

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.ranges import Range, widen
from c4ml.arith.rounding import shift_round


@dataclass(frozen=True)
class Butterfly:
    """Adds and subtracts samples that lie `delay` apart. One that `turns` first takes every fourth run times -j."""

    delay: int
    turns: bool
    in_bits: int
    out_bits: int


@dataclass(frozen=True)
class Rotator:
    """Multiplies runs of `span` samples by twiddles with `fraction` fraction bits, and rounds off `shift` bits."""

    span: int
    fraction: int
    shift: int
    in_bits: int
    out_bits: int


def rotator_spans(points: int) -> list[int]:
    return [points >> level for level in range(0, points.bit_length(), 2) if points >> level > 4]


def twiddle_exponents(span: int) -> Array:
    return np.outer([0, 2, 1, 3], np.arange(span // 4)).ravel()


def octant_table(span: int, fraction: int) -> tuple[Array, Array]:
    angles = 2 * np.pi * np.arange(span // 8 + 1) / span
    cosine, sine = (np.round(wave(angles) * 2.0**fraction).astype(np.int64) for wave in (np.cos, np.sin))
    return cosine, sine


@cache
def twiddles(span: int, fraction: int) -> tuple[Array, Array]:
    """The real and imaginary part for each sample of a run, unfolded from the first octant as the hardware does."""
    cosine, sine = octant_table(span, fraction)
    octant, offset = np.divmod(twiddle_exponents(span), span // 8)
    address = np.where(octant % 2, span // 8 - offset, offset)
    swap = (octant + 1) // 2 % 2 == 1
    real, imaginary = np.where(swap, sine[address], cosine[address]), np.where(swap, cosine[address], sine[address])
    return np.where(octant >= 2, -real, real), np.where(octant >= 4, imaginary, -imaginary)


def _twiddle_error(span: int, fraction: int) -> float:
    real, imaginary = twiddles(span, fraction)
    ideal = np.exp(-2j * np.pi * twiddle_exponents(span) / span)
    return float(np.sqrt(np.mean(np.abs((real + 1j * imaginary) / 2.0**fraction - ideal) ** 2)))


@dataclass(frozen=True)
class FftPlan:
    points: int
    fractions: tuple[int, ...]
    shifts: tuple[int, ...]

    @property
    def unit(self) -> float:
        """What one output code is worth, in input codes."""
        return 2.0 ** (sum(self.shifts) - sum(self.fractions))

    def _stages(self) -> Iterator[tuple[int, bool, tuple[int, int, int] | None]]:
        """Each butterfly's delay and turn, and the span, fraction and shift of the rotator after it."""
        rotators = zip(rotator_spans(self.points), self.fractions, self.shifts, strict=True)
        for level in range(self.points.bit_length() - 1):
            yield self.points >> level + 1, level % 2 == 1, next(rotators, None) if level % 2 else None

    def widths(self, codes: Range, magnitudes: Array) -> tuple[list[Butterfly | Rotator], Range]:
        """The stages, wide enough for any input whose samples keep within `magnitudes`, and the result's range."""
        stages: list[Butterfly | Rotator] = []
        bits = max(codes.signed_bits, 2)
        for delay, turns, rotator in self._stages():
            magnitudes = magnitudes[:delay] + magnitudes[delay:]
            grown = max(min(bits + 1, ceil(magnitudes.max()).bit_length() + 1), bits)
            stages.append(Butterfly(delay, turns, bits, grown))
            bits = grown
            if rotator:
                span, fraction, shift = rotator
                # The twiddle and the result are each rounded by up to half a step in both parts.
                magnitudes = magnitudes * (2.0**fraction + 0.7072) / 2.0**shift + 0.7072
                bits = ceil(magnitudes.max()).bit_length() + 1
                stages.append(Rotator(span, fraction, shift, grown, bits))
        limit, full = ceil(magnitudes.max()), Range.of_width(bits, True)
        return stages, Range(max(-limit, full.low), min(limit, full.high))

    def transform(self, real: Array, imaginary: Array) -> tuple[Array, Array]:
        """Frames of integer codes to their spectra, in bit-reversed order."""
        data = np.stack([real, imaginary])
        for delay, turns, rotator in self._stages():
            if turns:
                runs = data.reshape(2, -1, 4, delay)
                runs[:, :, 3] = np.stack([runs[1, :, 3], -runs[0, :, 3]])
                data = runs
            pairs = data.reshape(2, -1, 2, delay)
            data = np.stack([pairs[:, :, 0] + pairs[:, :, 1], pairs[:, :, 0] - pairs[:, :, 1]], axis=2)
            if rotator:
                span, fraction, shift = rotator
                a, b = widen(data.reshape(2, -1, span), Range.of(data).signed_bits + fraction + 2)
                c, d = twiddles(span, fraction)
                data = shift_round(np.stack([a * c - b * d, a * d + b * c]), shift).astype(np.int64)
        return data[0].reshape(real.shape), data[1].reshape(real.shape)


def plan_fft(points: int, magnitudes: Array, noise: float) -> FftPlan:
    """The narrowest plan that adds at most `noise` input codes, RMS, to each part of a full-scale random spectrum."""
    spans = rotator_spans(points)
    signal = sqrt(float(np.sum(magnitudes**2)) / 6)  # of one part of a bin, for uniform inputs
    tone = float(np.sum(magnitudes))
    share = noise / sqrt(max(len(spans), 1))

    def precise(span: int, fraction: int) -> bool:
        # A full-scale tone gathers the errors of the few twiddles it meets in one bin. It may use six times the RMS.
        error = _twiddle_error(span, fraction)
        return error * signal <= 0.6 * share and error * tone * min(1.0, 6 / sqrt(span)) <= 6 * share

    fractions = [next((f for f in range(4, 50) if precise(span, f)), 50) for span in spans]
    twiddle_noise = hypot(*(_twiddle_error(*rotator) * signal for rotator in zip(spans, fractions, strict=True)))
    spare = noise**2 - twiddle_noise**2

    # A rounding to steps of 2**level reaches each bin from the span / 4 samples that are still to be summed.
    def variance(index: int, level: int) -> float:
        return 4.0**level / 12 * spans[index] / 4

    levels = [int(np.floor(log2(spare / len(spans) / variance(index, 0)) / 2)) for index in range(len(spans))]
    for index in reversed(range(len(spans))):
        if sum(map(variance, range(len(spans)), levels)) + 3 * variance(index, levels[index]) <= spare:
            levels[index] += 1
    shifts, level = [], 0
    for fraction, wanted in zip(fractions, levels, strict=True):
        shifts.append(max(fraction + wanted - level, 0))
        level += shifts[-1] - fraction
    return FftPlan(points, tuple(fractions), tuple(shifts))
