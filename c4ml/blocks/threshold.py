"""Requantize by binary search among thresholds, one comparator to a bit."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.ranges import Range
from c4ml.blocks.pipeline import Pipeline
from c4ml.blocks.plan import IN_LOGIC, Plan, Rom
from c4ml.blocks.requantizer_models import EdgeSearch, ValueByCount
from c4ml.targets import Target


class SearchLevel(NamedTuple):
    """The registers of one comparison of a binary search."""

    fetches: bool = False  # whether its edge has a clock to itself, to come from the table
    ends_clock: bool = True  # whether a register follows it, or the next comparison at once


@dataclass(frozen=True, eq=False, kw_only=True)
class Search(EdgeSearch):
    """A search among edges that are in a ROM for each level."""

    @property
    def edge_range(self) -> Range:
        codes = self.takes[0].codes
        return Range(codes.low, int(self.edges.max(initial=codes.high)))

    def level_edges(self, level: int, lane: int) -> Array:
        """The edge to compare with, for each row and each outcome of the levels before."""
        return self.of_lane(self.edges_at(level), lane)

    @property
    def pieces(self) -> int:
        """The outcomes of the search, over all the rows: the depth of a lane's table that has a word for each."""
        return self.rows << self.levels

    @property
    def edge_tables(self) -> dict[str, Rom]:
        bits, lanes = self.edge_range.bits, self.layout.lanes
        return {self.edge_memory(level): Rom(self.rows << level, bits, instances=lanes) for level in range(self.levels)}

    def _level_delays(self, target: Target) -> list[tuple[float, float]]:
        """For each level, the nanoseconds to read its edge, and those to compare with it."""
        comparing = target.delays.adder(self.edge_range.bits) + target.delays.lut
        return [(table.shape.read_delay(target), comparing) for table in self.edge_tables.values()]

    @cached_property
    def search_levels(self) -> list[SearchLevel]:
        """Where the search has its registers. Without a clock, each level takes one."""
        if not (budget := self.budget) or not self.levels:
            return [SearchLevel()] * self.levels
        delays = self._level_delays(budget.target)
        # Without a register after it, a level's result takes a LUT more to reach all of the next level's table.
        lut = budget.delays.lut
        cuts = budget.cuts({name: sum(both) + lut for name, both in zip(self.edge_tables, delays, strict=True)})
        # A block RAM needs a register for its address.
        next_is_block_ram = [table.shape.rams(budget.target) > 0 for table in self.edge_tables.values()][1:]
        return [
            SearchLevel(fetches=reading > 0 and not budget.fits(reading + comparing), ends_clock=bool(cut or must))
            for (reading, comparing), cut, must in zip(delays, cuts.values(), [*next_is_block_ram, True], strict=True)
        ]

    @property
    def search_clocks(self) -> int:
        return sum(map(sum, self.search_levels))

    def search_delays(self, target: Target) -> dict[str, float]:
        """The nanoseconds of the slowest clock of the stage "search", and those from the input to a register."""
        clocks, elapsed = [], 0.0
        for level, (reading, comparing) in zip(self.search_levels, self._level_delays(target), strict=True):
            clocks += [reading] * level.fetches
            elapsed += comparing + reading * (not level.fetches) + target.delays.lut * (not level.ends_clock)
            if level.ends_clock:
                clocks, elapsed = [*clocks, elapsed], 0.0
        return {"search": max(clocks), "input": clocks[0]} if clocks else {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Threshold(Search, ValueByCount):
    """A staircase whose edges and values are in ROMs."""

    template: ClassVar[str] = "threshold"

    @property
    def falls(self) -> Array:
        """For each channel, 1 if its values fall as the input rises."""
        return (self.values[:, 0] > self.values[:, -1]).astype(np.int64)

    @property
    def counts(self) -> bool:
        """Whether each channel's values just count up or down from one base, and need no table."""
        rising = np.where(self.falls[:, None], self.values[:, ::-1], self.values)
        return bool(np.all(rising == self.values.min() + np.arange(1 << self.levels)))

    def make_plan(self) -> Plan:
        tables, lanes, counts = self.edge_tables, self.layout.lanes, self.counts
        if not counts:
            tables["value"] = Rom(self.pieces, self.gives.bits, instances=lanes)
        elif self.falls.any():
            tables["falls"] = Rom(self.rows, 1, instances=lanes, priced_as=IN_LOGIC)
        stages = Pipeline(search=self.search_clocks, read=not counts)
        return Plan(stages, self.search_luts, tables, delays=self._delays)

    def _delays(self, target: Target) -> dict[str, float]:
        values = self.plan.memories.get("value")
        return self.search_delays(target) | ({"read": values.price.read_delay(target)} if values else {})
