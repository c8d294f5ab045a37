"""Requantize by multiplying, adding, shifting and clamping, along one line or several."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array, is_power_of_two, piece_of
from c4ml.arith.ranges import Range, widen
from c4ml.arith.rounding import shift_round
from c4ml.arith.sharing import count_digits
from c4ml.blocks.cost import MOST_LUT_WORDS, Cost, Memory, Multipliers, general_multipliers
from c4ml.blocks.threshold import Search


@dataclass(frozen=True, eq=False, kw_only=True)
class Rescale(Search):
    template: ClassVar[str] = "rescale"

    slopes: Array  # [channels, pieces]
    intercepts: Array
    shift: int
    rounding: str
    sum_bits: int  # signed; holds slope * x + intercept
    below: bool  # whether a result can fall below the output's range
    above: bool
    guard: int = 0  # low bits of the sum that the rounding ignores, so that it sees a tie as one

    def evaluate(self, *inputs: Array) -> Array:
        channel = self.channel_at
        piece = piece_of(self.edges, channel, inputs[0])
        sums = widen(inputs[0], self.sum_bits + 1) * self.slopes[channel, piece] + self.intercepts[channel, piece]
        codes = shift_round(sums >> self.guard, self.shift - self.guard, self.rounding)
        return np.clip(codes, *self.gives.codes).astype(np.int64)

    @property
    def formula(self) -> str:
        line = ("slope * x" if self.multiplies else f"{self.slopes.max()} * x") + " + intercept" * self.adds
        rounded = f"{self.rounding.lower()}(({line}) / 2**{self.shift})" if self.shift else line
        pieces = f", on one of {self.slopes.shape[1]} lines" * (self.levels > 0)
        return (f"y = clamp({rounded})" if self.below or self.above else f"y = {rounded}") + pieces

    @property
    def multiplies(self) -> bool:
        return not (np.ptp(self.slopes) == 0 and is_power_of_two(int(self.slopes.max())))

    @property
    def adds(self) -> bool:
        return bool(self.intercepts.any())

    @property
    def slope_range(self) -> Range:
        return Range.of(self.slopes)

    @property
    def rounds_by_adding(self) -> bool:
        """Half a step then goes into the intercept, and a tie clears the last bit, so rounding needs no adder."""
        return self.adds and self.rounding == "ROUND"

    @property
    def addends(self) -> Array:
        return widen(self.intercepts, self.sum_bits + 1) + (self.rounds_by_adding << self.shift >> 1)

    @property
    def addend_range(self) -> Range:
        return Range.of(self.addends)

    @property
    def registers_sum(self) -> bool:
        """A constant's adder shares its stage with the clamp, unless rounding needs another."""
        constant = self.rows == 1 and not self.levels
        return self.adds and (self.multiplies or not constant or self.rounding not in ("ROUND", "FLOOR"))

    @property
    def fetches(self) -> bool:
        """A long table of slopes may lie in a block RAM, which is too slow to feed a multiplier directly."""
        return self.multiplies and self.rows << self.levels > MOST_LUT_WORDS

    @property
    def stages(self) -> int:
        return self.levels + self.fetches + 2 * self.multiplies + self.registers_sum + 1

    def cost(self) -> Cost:
        lanes, depth, x_bits = self.layout.lanes, self.rows << self.levels, self.takes[0].codes.signed_bits
        logic = (
            self.adds * (depth > 1) * (self.addend_range.bits + 2)
            + (self.below or self.above) * (self.gives.bits + 1)
            + (self.rounding != "FLOOR") * 3
        )
        memories = [Memory(depth, self.addend_range.bits * self.adds, copies=lanes)]
        multipliers: tuple[Multipliers, ...] = ()
        if self.multiplies:
            memories.append(Memory(depth * bool(np.ptp(self.slopes)), self.slope_range.bits, copies=lanes))
            multipliers = (general_multipliers(x_bits, self.slope_range.signed_bits, sets=lanes),)
            if depth == 1:  # only a constant's digits cost an adder
                adders = max(float(count_digits(self.slopes).mean()) - 1, 0)
                multipliers = (multipliers[0]._replace(luts=(x_bits + 1) * adders),)
        search = self.search_cost()
        return Cost(lanes * logic + search.luts, (*memories, *search.memories), multipliers)
