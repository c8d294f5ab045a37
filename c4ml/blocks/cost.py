"""Estimates of area, fitted to Yosys. Logic is counted in six-input LUTs, and scaled for a family of smaller ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from c4ml.arith.arrays import ceil_div

HARD_CELL_LUTS = 200  # a DSP or an 18-kbit RAM
MOST_LUT_WORDS = 64  # a longer memory may be a block RAM, which is too slow without a register after it
_FLIP_FLOP_LUTS = 0.125  # to decide between foldings that are otherwise alike
# The signed operands of one DSP, and the bits that each further DSP adds to an operand.
DSP_SHAPES = {"generic": (25, 18, 17), "xc7": (25, 18, 17), "ecp5": (18, 18, 17), "ice40": (16, 16, 15)}
_MOST_LUT_ROWS = 3
_LUTS_PER_BIT_PRODUCT = 0.85


class Fabric(NamedTuple):
    """A family's memories, and the prices by which Yosys chooses between them."""

    ram_shapes: tuple[tuple[int, int], ...]  # the depths and widths of a block RAM
    ram_price: int
    rom_bits: int  # in one LUT, which has the price 1
    lut_rams: tuple[tuple[int, int], ...]  # the depths and widths of a group of LUTs as memory
    lut_ram_price: int
    lut_ram_sites: int  # the LUTs that one such memory takes from the logic
    logic: float  # its LUTs for the logic of one six-input LUT


_RAM_18K = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_XC7 = Fabric(_RAM_18K, 129, 64, ((32, 6), (64, 3)), 8, 4, 1.0)
FABRICS = {
    "generic": _XC7,
    "xc7": _XC7,
    "ecp5": Fabric(_RAM_18K, 128, 16, ((16, 4),), 4, 6, 1.6),
    "ice40": Fabric(((256, 16), (512, 8), (1024, 4), (2048, 2)), 64, 16, (), 0, 0, 1.4),
}
_INFERRED_ROM = 1.5  # LUTs that Yosys spends on a table, for each that could hold it
_MOST_MERGING_WORDS = 8  # a table this shallow merges into the logic that reads it


class Memory(NamedTuple):
    depth: int
    width: int
    writable: bool = False
    copies: int = 1

    @property
    def bits(self) -> int:
        return self.depth * self.width * self.copies if self.depth > 1 else 0

    def _tiles(self, shapes: tuple[tuple[int, int], ...]) -> int:
        return min(ceil_div(self.depth, depth) * ceil_div(self.width, width) for depth, width in shapes)

    def rams(self, target: str) -> int:
        """The block RAMs that Yosys gives it."""
        fabric, bits = FABRICS[target], self.depth * self.width
        if self.writable:
            price = fabric.lut_ram_price * self._tiles(fabric.lut_rams) if fabric.lut_rams else bits
        else:
            price = bits // fabric.rom_bits
        blocks = self._tiles(fabric.ram_shapes)
        return self.copies * blocks * (self.depth > 2 and blocks * fabric.ram_price + 2 < price)

    def in_lut_primitives(self, target: str) -> bool:
        return target == "xc7" and self.depth > _MOST_MERGING_WORDS and not self.rams(target)

    def luts_on(self, target: str) -> float:
        fabric = FABRICS[target]
        if self.depth <= 1 or self.rams(target):
            return 0
        if self.writable and not fabric.lut_rams:
            return self.copies * self.width * self.depth * 0.7
        if self.writable:
            pages = ceil_div(self.depth, fabric.lut_rams[-1][0])
            return self.copies * (fabric.lut_ram_sites * self._tiles(fabric.lut_rams) + self.width * (pages - 1) / 2)
        pages = ceil_div(self.depth, fabric.rom_bits)
        if self.in_lut_primitives(target):
            per_column = 0.5 if self.depth <= 32 else pages + ceil_div(pages - 1, 3)
        else:
            per_column = pages * _INFERRED_ROM if self.depth > fabric.rom_bits / 2 else min(self.depth / 8, 1)
        return self.copies * min(self.width, 2 ** min(self.depth, 30) - 4) * per_column

    def area(self, target: str = "generic") -> float:
        ram_bits = FABRICS[target].ram_shapes[0][0] * FABRICS[target].ram_shapes[0][1]
        return self.luts_on(target) + self.rams(target) * HARD_CELL_LUTS * ram_bits / (512 * 36)


class Tiling(NamedTuple):
    """A product on DSPs. The low bits of an operand that is only just too wide go to LUTs, and save a row of them."""

    dsps: int
    a_low: int
    b_low: int


def tile(a_bits: int, b_bits: int, target: str) -> Tiling:
    wide, narrow, step = DSP_SHAPES[target]
    dsps, lows = 1, []
    for bits, port in zip((a_bits, b_bits), (wide, narrow) if a_bits >= b_bits else (narrow, wide), strict=True):
        further, rest = divmod(max(bits - port, 0), step)
        lows.append(rest if rest <= _MOST_LUT_ROWS else 0)
        dsps *= 1 + further + (rest > _MOST_LUT_ROWS)
    return Tiling(dsps, *lows)


class Multipliers(NamedTuple):
    """Some `sets` of `copies` multipliers. A set goes to DSPs or to LUTs as a whole."""

    a_bits: int
    b_bits: int
    luts: float  # for one, without a DSP
    sets: int = 1
    copies: int = 1

    def dsps(self, target: str) -> int:
        """For one set."""
        return self.copies * tile(self.a_bits, self.b_bits, target).dsps

    def luts_for_one(self, target: str) -> float:
        """For one set, without DSPs."""
        return self.copies * self.luts * FABRICS[target].logic

    def luts_saved(self, target: str) -> float:
        """By putting one set in DSPs."""
        _, a_low, b_low = tile(self.a_bits, self.b_bits, target)
        left = _LUTS_PER_BIT_PRODUCT * 1.5 * (a_low * self.b_bits + b_low * self.a_bits)
        return self.copies * (self.luts - left) * FABRICS[target].logic


def multiplexer_luts(ways: int) -> int:
    """For one bit."""
    return ceil_div(ways - 1, 3)


def general_multipliers(a_bits: int, b_bits: int, sets: int = 1, copies: int = 1) -> Multipliers:
    """Instances of the `multiply` cell."""
    return Multipliers(a_bits, b_bits, _LUTS_PER_BIT_PRODUCT * a_bits * b_bits, sets, copies)


class Estimate(NamedTuple):
    luts: int
    dsps: int
    rams: int


@dataclass(frozen=True)
class Cost:
    luts: float
    memories: tuple[Memory, ...] = ()
    multipliers: tuple[Multipliers, ...] = ()
    registers: int = 0  # bits of wide registers that come with no logic
    adder_bits: float = 0  # plain adders, which take a LUT to a bit in every family

    def _logic(self, target: str) -> float:
        return self.luts * FABRICS[target].logic + self.adder_bits

    def area(self, target: str = "generic", dsp_price: float = HARD_CELL_LUTS) -> float:
        """With each multiplier where it is cheaper."""
        products = sum(
            m.sets * (m.luts_for_one(target) - max(m.luts_saved(target) - m.dsps(target) * dsp_price, 0))
            for m in self.multipliers
        )
        logic = self._logic(target) + self.registers * _FLIP_FLOP_LUTS
        return logic + products + sum(memory.area(target) for memory in self.memories)

    def estimate(self, target: str, in_dsps: Sequence[int]) -> Estimate:
        """With so many sets of each of the multipliers in DSPs."""
        placed = list(zip(self.multipliers, in_dsps, strict=True))
        luts = self._logic(target) + sum(memory.luts_on(target) for memory in self.memories)
        luts += sum(m.sets * m.luts_for_one(target) - count * m.luts_saved(target) for m, count in placed)
        dsps = sum(count * m.dsps(target) for m, count in placed)
        return Estimate(round(luts), dsps, sum(memory.rams(target) for memory in self.memories))


def total_cost(luts: float, *parts: Cost) -> Cost:
    memories = tuple(memory for part in parts for memory in part.memories)
    multipliers = tuple(entry for part in parts for entry in part.multipliers)
    return Cost(luts + sum(part.luts for part in parts), memories, multipliers)
