"""The radix-2² single-path delay-feedback FFT: one sample to a clock, bins in bit-reversed order."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.fft import Butterfly, FftPlan, Rotator, octant_table, twiddles
from c4ml.blocks.base import Block
from c4ml.blocks.cost import Cost, Memory, general_multipliers
from c4ml.blocks.stream import Layout, Timing

ROTATOR_STAGES = 4
DIRECT_TWIDDLES = 64  # up to here a table of every twiddle is smaller than an octant and its unfolding


@dataclass(frozen=True, eq=False, kw_only=True)
class Fft(Block):
    template: ClassVar[str] = "fft"

    magnitudes: Array  # the most that each sample of a frame can be
    fractions: tuple[int, ...]
    shifts: tuple[int, ...]
    in_parts: int
    out_parts: int

    @property
    def points(self) -> int:
        return len(self.magnitudes)

    @property
    def plan(self) -> FftPlan:
        return FftPlan(self.points, self.fractions, self.shifts)

    @cached_property
    def stages(self) -> list[Butterfly | Rotator]:
        return self.plan.widths(self.takes[0].codes, self.magnitudes)[0]

    @property
    def rotators(self) -> list[Rotator]:
        return [stage for stage in self.stages if isinstance(stage, Rotator)]

    def twiddle_table(self, rotator: Rotator) -> Array:
        """[words, 2]: every twiddle of a short rotator, or the first octant's cosines and sines of a long one."""
        table = twiddles if rotator.span <= DIRECT_TWIDDLES else octant_table
        return np.stack(table(rotator.span, rotator.fraction), axis=1)

    def evaluate(self, *inputs: Array) -> Array:
        x = inputs[0].reshape(-1, self.points, self.in_parts)
        spectrum = self.plan.transform(x[..., 0], x[..., -1] * (self.in_parts - 1))
        return np.stack(spectrum[: self.out_parts], axis=-1).reshape(len(inputs[0]), -1)

    @property
    def formula(self) -> str:
        part, unit = ("the real part of " if self.out_parts == 1 else ""), sum(self.shifts) - sum(self.fractions)
        return f"y = {part}the {self.points}-point DFT of x, times 2**{-unit}, in bit-reversed order"

    @property
    def in_layouts(self) -> tuple[Layout, ...]:
        return (Layout(self.in_parts, self.in_parts),)

    @property
    def out_layout(self) -> Layout:
        return Layout(self.out_parts, self.out_parts)

    @property
    def folding(self) -> str:
        return f"points={self.points}"

    def timing(self) -> Timing:
        beats, depth = np.arange(self.points), len(self.stages) + (ROTATOR_STAGES - 1) * len(self.rotators)
        frame = Timing(self.points, (beats * 0,), (beats + 1 - self.points,), beats, depth, holds=1)
        return frame.repeated(self.gives.size // self.points // self.out_parts)

    def cost(self) -> Cost:
        memories = [
            Memory(stage.delay, (2 if index else self.in_parts) * stage.out_bits, writable=True)
            if isinstance(stage, Butterfly)
            else Memory(len(self.twiddle_table(stage)), 2 * (stage.fraction + 1))
            for index, stage in enumerate(self.stages)
        ]
        multipliers = tuple(general_multipliers(r.in_bits + 1, r.fraction + 2, sets=3) for r in self.rotators)
        return Cost(sum(6 * stage.out_bits for stage in self.stages), tuple(memories), multipliers)
