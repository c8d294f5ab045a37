"""The stages of an FFT as hardware, at some number of codes to a beat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import ClassVar

from c4ml.arith.arrays import Array
from c4ml.arith.fft import Butterfly, Kernel, Stage
from c4ml.arith.twiddles import Rotator
from c4ml.blocks.cost import Cost, Memory, general_multipliers, total_cost
from c4ml.blocks.rotation import Rotation, rotations


@dataclass(frozen=True)
class ButterflyUnit:
    stage: Butterfly
    lanes: int

    @property
    def beats(self) -> int:
        """Of a run; 0 if a beat holds several."""
        return 2 * self.stage.delay // self.lanes

    @property
    def template(self) -> str:
        return "butterfly" if self.beats else "lane_butterfly"

    @property
    def name(self) -> str:
        return f"butterfly{self.stage.delay}"

    @property
    def swaps_in_time(self) -> bool:
        """With one code to a beat, a turn has to wait for the other part."""
        return self.lanes == 1 and "j" in self.stage.runs

    @property
    def in_registers(self) -> bool:
        """A run of one sample has no pause within it, and can simply shift."""
        return self.stage.delay == 1 or self.beats == 1

    @property
    def latency(self) -> int:
        return self.beats + 1 + self.swaps_in_time

    def cost(self) -> Cost:
        width = self.lanes * self.stage.out_bits
        line = Memory(self.beats * (not self.in_registers), width, writable=True)
        return Cost(2 * width + self.beats.bit_length() + 10 if self.beats else width, (line,))


@dataclass(frozen=True)
class KernelUnit:
    template: ClassVar[str] = "kernel"

    stage: Kernel
    lanes: int

    @property
    def name(self) -> str:
        return f"radix{self.stage.radix}_{self.stage.delay}"

    @property
    def beats(self) -> int:
        return 2 * self.stage.delay // self.lanes

    @property
    def terms(self) -> int:
        return self.stage.radix // 2

    @property
    def factors(self) -> Array:
        """[result, term]: what the sum or difference of the inputs n and -n is multiplied by."""
        return self.stage.coefficients[:, 1 : self.terms + 1]

    @property
    def latency(self) -> int:
        return self.stage.radix * self.beats + 4 + self.terms

    def cost(self) -> Cost:
        stage, width = self.stage, self.lanes * self.stage.in_bits
        products = general_multipliers(stage.in_bits + 1, stage.fraction + 2, sets=self.lanes * self.terms)
        banks = Memory(2 * self.beats, width, writable=True, copies=stage.radix)
        return Cost(self.terms * (width + stage.fraction) + 6 * self.lanes + 30, (banks,), (products,))


@dataclass(frozen=True)
class RotatorUnit:
    template: ClassVar[str] = "rotator"

    stage: Rotator
    lanes: int
    multipliers: int

    @property
    def name(self) -> str:
        return f"rotator{self.stage.span}"

    @cached_property
    def rotations(self) -> list[Rotation]:
        return rotations(self.stage, self.lanes, self.multipliers)

    @property
    def latency(self) -> int:
        return max(rotation.latency for rotation in self.rotations)

    def cost(self) -> Cost:
        return total_cost(0, *(rotation.cost() for rotation in self.rotations))


Unit = ButterflyUnit | KernelUnit | RotatorUnit


def unit_for(stage: Stage, lanes: int, multipliers: int) -> Unit:
    if isinstance(stage, Rotator):
        return RotatorUnit(stage, lanes, multipliers)
    return KernelUnit(stage, lanes) if isinstance(stage, Kernel) else ButterflyUnit(stage, lanes)


def share_out(in_dsps: Sequence[int], units: Sequence[Unit]) -> list[Sequence[int]]:
    """Each unit's own entries of a block's `in_dsps`."""
    ends = list(accumulate(len(unit.cost().multipliers) for unit in units))
    return [in_dsps[start:end] for start, end in zip([0, *ends], ends, strict=False)]
