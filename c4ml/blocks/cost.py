"""Estimates of area in six-input LUTs. They steer the choices; only synthesis measures."""

from dataclasses import dataclass
from typing import NamedTuple

from c4ml.arith.arrays import ceil_div

HARD_CELL_LUTS = 200  # a DSP or an 18-kbit RAM
FLIP_FLOP_LUTS = 0.125  # for a wide register with no logic, to decide between foldings that are otherwise alike
# The signed operands of one DSP, and the bits that each further DSP adds to an operand.
DSP_SHAPES = {"generic": (25, 18, 17), "xc7": (25, 18, 17), "ecp5": (18, 18, 17), "ice40": (16, 16, 15)}
_MOST_LUT_ROWS = 3
_RAM_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


class Memory(NamedTuple):
    depth: int
    width: int
    writable: bool = False
    copies: int = 1

    @property
    def bits(self) -> int:
        return self.depth * self.width * self.copies if self.depth > 1 else 0

    @property
    def luts(self) -> float:
        if self.depth <= 1:
            return 0
        blocks = min(ceil_div(self.depth, depth) * ceil_div(self.width, width) for depth, width in _RAM_SHAPES)
        per_bit = max(self.depth / 48, 0.7) if self.writable else max(self.depth / 56, min(self.depth / 8, 1))
        return self.copies * min(self.width * per_bit, blocks * HARD_CELL_LUTS)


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

    def luts_saved(self, target: str) -> float:
        """By putting one set in DSPs."""
        _, a_low, b_low = tile(self.a_bits, self.b_bits, target)
        return self.copies * (self.luts - 1.5 * (a_low * self.b_bits + b_low * self.a_bits))


def general_multipliers(a_bits: int, b_bits: int, sets: int = 1, copies: int = 1) -> Multipliers:
    """Instances of the `multiply` cell."""
    return Multipliers(a_bits, b_bits, 1.5 * a_bits * b_bits, sets, copies)


@dataclass(frozen=True)
class Cost:
    luts: float
    memories: tuple[Memory, ...] = ()
    multipliers: tuple[Multipliers, ...] = ()

    def area(self, target: str = "generic", dsp_price: float = HARD_CELL_LUTS) -> float:
        """With each multiplier where it is cheaper."""
        products = sum(
            m.sets * (m.luts * m.copies - max(m.luts_saved(target) - m.dsps(target) * dsp_price, 0))
            for m in self.multipliers
        )
        return self.luts + products + sum(memory.luts for memory in self.memories)
