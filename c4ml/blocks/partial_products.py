"""A multiplier that is too slow for one clock, as a tree of partial products with a register after each."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from c4ml.arith.ranges import Range
from c4ml.blocks.clock_budget import ClockBudget
from c4ml.blocks.cost import dsp_ports, product_delay, tile
from c4ml.targets import Target

_LEAST_SPLIT_BITS = 4  # a signed operand of fewer bits makes only two rows, and so one adder


class Operand(NamedTuple):
    """Some bits of one of a multiplier's two operands."""

    number: int  # 0 for the first operand, and 1 for the second
    start: int  # the lowest of the bits
    range: Range  # of their value

    @property
    def label(self) -> str:
        """Such as `b7to4`, for the names of signals."""
        return f"{'ab'[self.number]}{self.start + self.range.bits - 1}to{self.start}"

    def split(self, low_bits: int) -> tuple["Operand", "Operand"]:
        """Its low bits, which are unsigned, and the rest."""
        rest = Range(self.range.low >> low_bits, self.range.high >> low_bits)
        low = self._replace(range=Range.of_width(low_bits, False))
        return low, Operand(self.number, self.start + low_bits, rest)


class PartialProduct(NamedTuple):
    """The product of some bits of each operand. In LUTs, the digits of `b` choose rows of `a`."""

    a: Operand
    b: Operand
    in_dsp: bool

    @property
    def range(self) -> Range:
        return self.a.range.times(self.b.range)

    @property
    def shift(self) -> int:
        """The place of its lowest bit in the whole product."""
        return self.a.start + self.b.start

    @property
    def label(self) -> str:
        """Such as `a15to0_b7to4`, which no other product in its tree has."""
        return "_".join(sorted((self.a.label, self.b.label)))

    def halves(self, target: Target) -> tuple["PartialProduct", ...]:
        """A low and a high product that add up to this one, or none if they would be no faster."""
        wide, narrow = sorted((self.a, self.b), key=lambda operand: -operand.range.signed_bits)
        wide_bits, narrow_bits = wide.range.signed_bits, narrow.range.signed_bits
        if not self.in_dsp:
            parts = narrow.split(narrow_bits // 4 * 2) if narrow_bits >= _LEAST_SPLIT_BITS else ()
            return tuple(PartialProduct(wide, part, False) for part in parts)
        _, wide_low, narrow_low = tile(wide_bits, narrow_bits, target)
        (wide_port, narrow_port), step = dsp_ports(wide_bits, narrow_bits, target.dsp), target.dsp.further_bits
        for cut, other, low_bits, port in (wide, narrow, wide_low, wide_port), (narrow, wide, narrow_low, narrow_port):
            if (excess := cut.range.signed_bits - port) > 0:
                low, high = cut.split(low_bits or step * ((excess - 1) // (2 * step) + 1))
                return PartialProduct(other, low, not low_bits), PartialProduct(other, high, True)
        return ()

    def crosses_ports(self, target: Target) -> bool:
        """Whether its wider operand goes to the DSPs' narrower ports, which synthesis does not find by itself."""
        wide_bits, narrow_bits = sorted((self.a.range.signed_bits, self.b.range.signed_bits), reverse=True)
        wide_port, narrow_port = dsp_ports(wide_bits, narrow_bits, target.dsp)
        return self.in_dsp and wide_port < narrow_port

    def fits_dsp_cell(self, target: Target) -> bool:
        """Whether it and a register after it can be the family's `dsp` cell."""
        return self.in_dsp and "dsp" in target.vendor_cells and not self.halves(target)

    def delays(self, cuts: int, target: Target, ends_in_register: bool = False) -> Iterator[float]:
        """The nanoseconds of each adder and multiplier, when so many ranks of registers divide it."""
        if (cuts or ends_in_register) and self.fits_dsp_cell(target):
            yield target.delays.inside_dsp
            return
        if not cuts or not (halves := self.halves(target)):
            yield product_delay(self.a.range.signed_bits, self.b.range.signed_bits, self.in_dsp, target)
            return
        yield target.delays.adder(halves[1].range.bits + 1)
        for half in halves:
            yield from half.delays(cuts - 1, target, ends_in_register=True)


def whole_product(a: Range, b: Range, in_dsp: bool) -> PartialProduct:
    """The root of the tree for operands of these ranges."""
    return PartialProduct(Operand(0, 0, a), Operand(1, 0, b), in_dsp)


@cache
def product_cuts(product: PartialProduct, budget: ClockBudget, ends_in_register: bool = False) -> int:
    """The fewest ranks of registers with which a product meets a clock, or else comes as near as it can."""

    def delays(cuts: int) -> list[float]:
        return list(product.delays(cuts, budget.target, ends_in_register))

    cuts = 0
    while not budget.fits(max(delays(cuts))) and delays(cuts + 1) != delays(cuts):
        cuts += 1
    return cuts
