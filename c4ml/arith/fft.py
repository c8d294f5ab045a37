"""The mixed-radix decimation-in-frequency FFT in fixed point: its stages, their widths, and the bit-true model.

Data are [2, ...]: the real parts, then the imaginary ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.ranges import Range, widen
from c4ml.arith.rounding import shift_round
from c4ml.arith.twiddles import ROUNDING_RADIUS, Rotator, bits_for, rotated_size, rounded_size, twiddles

PRIMES = (2, 3, 5)
BINS = {2: (0, 1), 3: (0, 1, 2), 4: (0, 2, 1, 3), 5: (0, 1, 4, 2, 3)}  # the order in which each radix gives them


def is_smooth(points: int) -> bool:
    return pow(prod(PRIMES), points.bit_length(), points) == 0


def bin_order(radices: Sequence[int]) -> Array:
    """The bin at each position of the result."""
    bins = np.zeros(1, np.int64)
    for radix in reversed(radices):
        bins = np.add.outer(BINS[radix], radix * bins).ravel()
    return bins


def twiddle_exponents(radix: int, span: int) -> Array:
    return np.outer(BINS[radix], np.arange(span // radix)).ravel()


def kernel_exponents(radix: int) -> Array:
    return np.outer(np.arange(radix), np.arange(radix)).ravel()


class Pass(NamedTuple):
    """DFTs of `radix` points, and then twiddles, unless `fraction` is 0. An odd radix has products of its own."""

    radix: int
    kernel_fraction: int = 0
    kernel_shift: int = 0
    drop: int = 0
    fraction: int = 0
    shift: int = 0

    @property
    def gain(self) -> int:
        """The bits by which the codes move up."""
        return self.kernel_fraction - self.kernel_shift - self.drop + self.fraction - self.shift


@dataclass(frozen=True)
class Butterfly:
    """Works on runs of `delay` samples, each with a letter in `runs`.

    A run `a` and the run `b` after it become a + b and a - b. A run `j` is a `b` that is first multiplied by -j,
    or by j if `inverse`. A run `c` is carried through.
    """

    delay: int
    runs: str
    inverse: bool
    in_bits: int
    out_bits: int

    def apply(self, data: Array) -> Array:
        runs = data.reshape(2, -1, len(self.runs), self.delay).copy()
        for at, kind in enumerate(self.runs):
            if kind in "bj":
                a, b = runs[:, :, at - 1], runs[:, :, at]
                b = np.stack([b[1], -b[0]]) * (-1 if self.inverse else 1) if kind == "j" else b
                runs[:, :, at - 1], runs[:, :, at] = a + b, a - b
        return runs.reshape(data.shape)


@dataclass(frozen=True)
class Kernel:
    """The products of an odd radix, on runs of `delay` samples. They are real, so the two parts never meet.

    It gives bin 0, and then for each pair of bins k and -k their sum of cosines and their sum of sines.
    """

    radix: int
    delay: int
    fraction: int
    shift: int
    in_bits: int
    out_bits: int

    @property
    def coefficients(self) -> Array:
        """[result, input]"""
        bins = np.arange(1, self.radix + 1) // 2
        cosine, sine = twiddles(np.outer(bins, np.arange(self.radix)), self.radix, self.fraction)
        return np.where(np.array(BINS[self.radix])[:, None] == bins[:, None], cosine, sine)

    def apply(self, data: Array) -> Array:
        runs = widen(data.reshape(2, -1, self.radix, self.delay), Range.of(data).signed_bits + self.fraction + 4)
        return shift_round(self.coefficients @ runs, self.shift).astype(np.int64).reshape(data.shape)


Stage = Butterfly | Kernel | Rotator


def small_dfts(step: Pass, bits: int, magnitudes: Array, inverse: bool) -> tuple[list[Stage], Array]:
    """A pass up to its twiddles, and the magnitudes after it."""
    if step.radix % 2:
        sums = rotated_size(magnitudes.reshape(step.radix, -1).sum(axis=0), step.kernel_fraction, step.kernel_shift)
        sums, pairs = sums + ROUNDING_RADIUS, "aj" * (step.radix // 2)
        kernel = Kernel(step.radix, len(sums), step.kernel_fraction, step.kernel_shift, bits, bits_for(sums))
        return [kernel, Butterfly(len(sums), "c" + pairs, inverse, kernel.out_bits, kernel.out_bits)], sums
    stages: list[Stage] = []
    for runs in ("ab", "abaj")[: step.radix // 2]:
        magnitudes = magnitudes.reshape(2, -1).sum(axis=0)
        grown = max(min(bits + 1, bits_for(magnitudes)), bits)
        stages.append(Butterfly(len(magnitudes), runs, inverse, bits, grown))
        bits = grown
    return stages, magnitudes


def size_stages(
    passes: Sequence[Pass], bits: int, magnitudes: Array, inverse: bool = False
) -> tuple[list[Stage], float]:
    """Stages that hold any frame whose samples keep within `bits` and `magnitudes`, and the largest bin."""
    stages: list[Stage] = []
    for step in passes:
        span = len(magnitudes)
        dfts, magnitudes = small_dfts(step, bits, magnitudes, inverse)
        stages += dfts
        bits = stages[-1].out_bits
        if step.fraction:
            operands = rounded_size(magnitudes, step.drop)
            magnitudes = rotated_size(operands, step.fraction, step.shift)
            widths = bits, bits_for(operands) if step.drop else bits, bits_for(magnitudes)
            exponents = twiddle_exponents(step.radix, span) * (-1 if inverse else 1)
            stages.append(Rotator(exponents, span, step.drop, step.fraction, step.shift, *widths))
            bits = widths[-1]
    return stages, float(magnitudes.max())


def transform(stages: Sequence[Stage], frames: Array) -> Array:
    """[frames, points, 2] to their spectra, in `bin_order`."""
    data = np.moveaxis(frames, -1, 0)
    for stage in stages:
        data = stage.apply(data)
    return np.moveaxis(data, 0, -1)
