"""Requantize by multiplying, adding, shifting and clamping, along one line or several."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array, is_power_of_two, piece_of
from c4ml.arith.ranges import Range, widen
from c4ml.arith.rounding import shift_round
from c4ml.arith.sharing import count_digits
from c4ml.blocks.cost import MOST_LUT_WORDS, Memory
from c4ml.blocks.pipeline import Pipeline
from c4ml.blocks.plan import IN_LOGIC, MultiplierBank, Plan, Rom
from c4ml.blocks.threshold import Search
from c4ml.targets import Target


@dataclass(frozen=True, eq=False, kw_only=True)
class Rescale(Search):
    """Computes `slope * x + intercept` on the line that the search finds, and then rounds and clamps it."""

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
        channel, x = self.channels, inputs[0].reshape(-1, len(self.channels))
        piece = piece_of(self.edges, channel, x) if self.edges.size else 0
        sums = widen(x, self.sum_bits + 1) * self.slopes[channel, piece]
        sums += self.intercepts[channel, piece]
        sums >>= self.guard
        codes = shift_round(sums, self.shift - self.guard, self.rounding)
        return np.clip(codes, *self.gives.codes).astype(np.int64, copy=False).reshape(inputs[0].shape)

    @property
    def formula(self) -> str:
        line = ("slope * x" if self.multiplies else f"{self.slopes.max()} * x") + " + intercept" * self.adds
        rounded = f"{self.rounding.lower()}(({line}) / 2**{self.shift})" if self.shift else line
        pieces = f", on one of {self.slopes.shape[1]} lines" * (self.levels > 0)
        return (f"y = clamp({rounded})" if self.below or self.above else f"y = {rounded}") + pieces

    @property
    def multiplies(self) -> bool:
        """Whether it needs a multiplier: its slopes are not all one power of two."""
        return not (np.ptp(self.slopes) == 0 and is_power_of_two(int(self.slopes.max())))

    @property
    def adds(self) -> bool:
        return bool(self.intercepts.any())

    @property
    def slope_range(self) -> Range:
        return Range.of(self.slopes)

    @property
    def rounds_by_adding(self) -> bool:
        """Whether half a step goes into the intercept. A tie then clears the last bit, and rounding needs no adder."""
        return self.adds and self.rounding == "ROUND"

    @property
    def addends(self) -> Array:
        return widen(self.intercepts, self.sum_bits + 1) + (self.rounds_by_adding << self.shift >> 1)

    @property
    def addend_range(self) -> Range:
        return Range.of(self.addends)

    @property
    def fetches_intercept(self) -> bool:
        """Whether the intercept is read in the stage "product", since the stage "sum" has no time for that."""
        if not (budget := self.budget) or not self.adds or self.pieces == 1:
            return False
        return not budget.fits(self._intercept_delay(budget.target) + budget.delays.adder(self.sum_bits))

    def _intercept_delay(self, target: Target) -> float:
        return Memory(self.pieces, self.addend_range.bits).read_delay(target) * self.adds

    def _steps(self, target: Target) -> dict[str, float]:
        """The nanoseconds of each stage from the product on."""
        delays, limits, bits = target.delays, self.gives.codes, self.sum_bits - self.shift + 1
        reading, clamps = self._intercept_delay(target), self.below or self.above
        rounding = delays.lut if self.rounds_by_adding else delays.gate(self.shift) + delays.adder(bits)
        # A limit at the end of its width is tested by a gate on the bits above it, and any other by a comparison.
        limits_are_plain = limits.high == limits.full.high and limits.low in (0, limits.full.low)
        comparing = delays.gate(bits - limits.bits) if limits_are_plain else delays.adder(bits) + delays.lut
        return {
            "product": max(self._products.delay(target) * self.multiplies, reading * self.fetches_intercept),
            "sum": self.adds * delays.adder(self.sum_bits) + reading * (not self.fetches_intercept),
            "round": rounding * (self.shift > 0 and self.rounding != "FLOOR"),
            "compare": comparing * clamps,
            "clamp": (delays.lut + delays.spread(limits.bits)) * clamps,
        }

    def _last_stages(self) -> dict[str, int]:
        """The clocks of each stage from the product on."""
        if not (budget := self.budget):
            # A constant's adder shares its stage with the clamp, unless rounding needs another adder.
            sum_is_cheap = self.pieces == 1 and not self.multiplies and self.rounding in ("ROUND", "FLOOR")
            sums = self.adds and not sum_is_cheap
            return {"product": self.multiplies, "sum": sums, "round": 0, "compare": 0, "clamp": 1}
        steps = self._steps(budget.target)
        # A DSP has a register for its product anyway, and placement does not time every DSP that leaves it unused.
        if self._products.in_dsps or self.fetches_intercept:
            return budget.cuts(steps | {"product": 0.0}) | {"product": 1}
        return budget.cuts(steps)

    def _stages(self) -> Pipeline:
        return Pipeline(
            search=self.search_clocks,
            # A long table of slopes may lie in a block RAM, which is too slow to feed a multiplier directly.
            fetch=self.multiplies and self.pieces > MOST_LUT_WORDS,
            operands=self.multiplies,
            partials=self._products.cuts,
            **self._last_stages(),
        )

    def _delays(self, target: Target) -> dict[str, float]:
        steps, stages = self._steps(target), self.plan.stages
        first_stage = next(iter(stages.starts()))
        slopes = Memory(self.pieces, self.slope_range.bits).read_delay(target) * self.multiplies
        return steps | {"slope": slopes, "input": stages.paths(steps)[first_stage]} | self.search_delays(target)

    @cached_property
    def _products(self) -> MultiplierBank:
        codes, luts = self.takes[0].codes, None
        if self.pieces == 1:  # only a constant's digits cost an adder
            luts = (codes.signed_bits + 1) * max(float(count_digits(self.slopes).mean()) - 1, 0)
        bank = MultiplierBank(codes, self.slope_range, self.layout.lanes, luts=luts, in_dsps=sum(self.in_dsps))
        return bank.cut_for(self.budget) if self.multiplies else bank

    def make_plan(self) -> Plan:
        lanes, depth = self.layout.lanes, self.pieces
        lane_luts = (
            self.adds * (depth > 1) * (self.addend_range.bits + 2)
            + (self.below or self.above) * (self.gives.bits + 1)
            + (self.rounding != "FLOOR") * 3
        )
        tables = {"intercept": Rom(depth, self.addend_range.bits, instances=lanes)} if self.adds else {}
        if self.multiplies:
            price = None if np.ptp(self.slopes) else IN_LOGIC
            tables["slope"] = Rom(depth, self.slope_range.bits, instances=lanes, priced_as=price)
        multipliers = {"product": self._products} if self.multiplies else {}
        luts = lanes * lane_luts + self.search_luts
        return Plan(self._stages(), luts, tables | self.edge_tables, multipliers, delays=self._delays)
