"""A matrix whose columns are short, overlapping runs, as a mel bank's are: one multiplier to an overlap."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.sequence import Sequence, fit_sequence
from c4ml.blocks.cost import Cost, Memory, general_multipliers
from c4ml.blocks.lanewise import ONE_LANE
from c4ml.blocks.linear_map import LinearMap
from c4ml.blocks.stream import Layout, Timing


def _band_ends(weights: Array) -> Array:
    """The row after which each column leaves: its last, or later if an earlier column ends later."""
    return np.maximum.accumulate(np.max((weights != 0) * np.arange(len(weights))[:, None], axis=0))


def overlap(weights: Array) -> int:
    """The accumulators that a matrix needs if its columns use them in turn."""
    starts = np.where(weights.any(axis=0), np.argmax(weights != 0, axis=0), len(weights))
    return max(int(np.max(np.arange(len(starts)) - np.searchsorted(_band_ends(weights), starts))) + 1, 1)


def is_banded(weights: Array) -> bool:
    return len(weights) == 1 and 2 * overlap(weights[0]) <= weights.shape[2]


class Program(NamedTuple):
    takes: Array  # for each step, whether it takes a code; one that does not only lets a second column out
    gives: Array
    weights: Array  # [steps, multipliers]


@dataclass(frozen=True, eq=False, kw_only=True)
class Banded(LinearMap):
    template: ClassVar[str] = "banded"

    in_turns: bool = False  # if so, the accumulators share one multiplier, and a code takes a clock for each

    @cached_property
    def slots(self) -> int:
        return overlap(self.weights[0])

    @cached_property
    def program(self) -> Program:
        matrix, slots = self.weights[0], self.slots
        leaving = np.bincount(_band_ends(matrix), minlength=len(matrix))
        lengths = np.maximum(leaving, 1)
        takes = np.isin(np.arange(lengths.sum()), np.cumsum(lengths) - lengths)
        weights = np.zeros((len(takes), slots), np.int64)
        weights[takes] = np.stack([matrix[:, slot::slots].sum(axis=1) for slot in range(slots)], axis=1)
        gives = np.repeat(leaving > 0, lengths)
        if not self.in_turns:
            return Program(takes, gives, weights)
        turns = np.arange(slots)
        leaves = gives[:, None] & ((np.cumsum(gives)[:, None] - 1) % slots == turns)
        return Program((takes[:, None] & (turns == 0)).ravel(), leaves.ravel(), weights.reshape(-1, 1))

    @property
    def multipliers(self) -> int:
        return self.program.weights.shape[1]

    @property
    def action_sequence(self) -> Sequence:
        return fit_sequence(self.program.takes + 2 * self.program.gives)

    @property
    def slot_sequence(self) -> Sequence:
        return fit_sequence(np.arange(self.weights.shape[2]) % self.slots)

    @property
    def folding(self) -> str:
        return f"bands={self.slots}" + " in turns" * self.in_turns

    @property
    def out_layout(self) -> Layout:
        return ONE_LANE

    def timing(self) -> Timing:
        takes, gives = np.flatnonzero(self.program.takes), np.flatnonzero(self.program.gives)
        return Timing.lockstep(len(self.program.takes), (takes,), gives, depth=3, holds=1).repeated(self.passes)

    def cost(self) -> Cost:
        count, steps = self.multipliers, len(self.program.takes)
        memories = (Memory(steps, count * self.weight_range.bits), Memory(steps * self.in_turns, 2))
        products = general_multipliers(self.takes[0].codes.signed_bits, self.weight_range.signed_bits, count)
        return Cost(count * self.sum_bits * 1.5 + 30, memories, (products,), (self.slots - count) * self.sum_bits)
