"""A constant matrix as a pipelined graph of shifts and shared adders: whole vectors to a clock."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np

from c4ml.arith.adders import AdderGraph, least_depth
from c4ml.arith.arrays import Array, ceil_div
from c4ml.arith.ranges import Range
from c4ml.arith.sharing import count_digits, shared_adders
from c4ml.blocks.adder_pipeline import LEVELS_PER_STAGE, AdderStage, levels_per_stage, pipeline_stages, stages_for
from c4ml.blocks.linear_map import LinearMap
from c4ml.blocks.pipeline import Pipeline
from c4ml.blocks.plan import Plan
from c4ml.blocks.stream import Layout, Timing
from c4ml.targets import Target

_ROOM_TO_SHARE = 1.25  # a column of so many times its digits could still be summed in its stages
_FIT = {2: (0.81, 0.082, 0.7, 0.25), 3: (0.45, 0.033, 1.0, 0.12)}  # by the adders' arity; see `adder_luts`


@lru_cache(maxsize=32)
def _solve(
    weights: bytes, columns: int, inputs: tuple[Range, ...], arity: int, levels: int
) -> tuple[AdderGraph, list[AdderStage]]:
    """Finds a matrix's adder graph and cuts it into stages of so many levels.

    It is cached because each pass reads the block anew from the model, and solving is the slow part of a build.
    """
    matrix = np.frombuffer(weights, np.int64).reshape(-1, columns)
    stages = stages_for(least_depth(count_digits(matrix).sum(axis=0).max() * _ROOM_TO_SHARE, arity))
    graph = shared_adders(matrix, inputs, arity, stages * LEVELS_PER_STAGE)
    return graph, pipeline_stages(graph, max(stages_for(graph.depth, levels), 1), most_levels=levels)


@dataclass(frozen=True, eq=False, kw_only=True)
class Unrolled(LinearMap):
    """A matrix as `copies` adder graphs, each of which takes a whole vector of every group in each clock."""

    template: ClassVar[str] = "unrolled"

    copies: int = 1

    @property
    def input_ranges(self) -> tuple[Range, ...]:
        return tuple(Range(*pair) for pair in self.limits.reshape(-1, 2).tolist())

    @property
    def adder_levels(self) -> int:
        """The levels of adders in one stage. The more inputs a sum has, the farther apart its adders lie."""
        return levels_per_stage(self.sum_bits, self.budget, spread_over=self.weights.shape[1])

    def _adder_delays(self, target: Target) -> dict[str, float]:
        levels = min(self.graph.depth, self.adder_levels)
        return {"adders": levels * target.delays.adder(self.sum_bits) + target.delays.spread(self.weights.shape[2])}

    @cached_property
    def _solved(self) -> tuple[AdderGraph, list[AdderStage]]:
        groups, rows, _ = self.weights.shape
        matrix = np.einsum("gkn,gh->gkhn", self.weights, np.eye(groups, dtype=np.int64)).reshape(groups * rows, -1)
        return _solve(matrix.tobytes(), matrix.shape[1], self.input_ranges, self.arity, self.adder_levels)

    @property
    def graph(self) -> AdderGraph:
        return self._solved[0]

    @property
    def adder_stages(self) -> list[AdderStage]:
        return self._solved[1]

    @property
    def used_inputs(self) -> Array:
        """For each input of the graph, whether it has a weight that is not zero."""
        return np.any(self.weights, axis=2).ravel()

    @property
    def folding(self) -> str:
        return f"adders={self.graph.adders}" + f" copies={self.copies}" * (self.copies > 1)

    @property
    def in_layouts(self) -> tuple[Layout, ...]:
        return (Layout.of(self.takes[0].size, self.takes[0].size // self.passes * self.copies),)

    @property
    def out_layout(self) -> Layout:
        return Layout.of(self.gives.size, self.gives.size // self.passes * self.copies)

    @property
    def cycles(self) -> int:
        return ceil_div(self.passes, self.copies)

    def timing(self) -> Timing:
        return Timing.beat_for_beat(self.cycles, self.plan.stages.depth)

    def adder_luts(self, input_bits: int) -> float:
        """Estimates the adders' LUTs without solving, by a fit to random matrices.

        The more digits an input has, the more of them share.
        """
        share, saving, extra_bits, growth = _FIT[self.arity]
        digits = count_digits(self.weights)
        unshared, per_input = np.maximum(digits.sum(axis=1) - 1, 0).sum(), max(digits.sum(axis=2).mean(), 1)
        bits = input_bits + extra_bits + growth * self.weight_range.bits
        return float(unshared * share * per_input**-saving * bits)

    def sums_plan(self, input_bits: int) -> Plan:
        """The plan of the adder graphs. Only their depth needs the graph to be solved."""
        stages = Pipeline(adders=lambda: len(self.adder_stages))
        return Plan(stages, adder_bits=self.copies * self.adder_luts(input_bits), delays=self._adder_delays)

    def _delays(self, target: Target) -> dict[str, float]:
        return {"input": self._adder_delays(target)["adders"]}

    def make_plan(self) -> Plan:
        sums = self.sums_plan(self.takes[0].bits)
        return Plan(Pipeline(sums=lambda: sums.stages.depth), 4, parts={"sums": sums}, delays=self._delays)
