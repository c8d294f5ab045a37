"""Write real numbers as integers times one unit: weights, and scales that have to meet."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from c4ml.arith.arrays import Array, number_rows

FLOAT32_BITS = 25  # a relative error of 2**-25 is below float32's own
_MOST_GRID_BITS, _COARSE_GRID_BITS = 44, 34  # a grid that would pass the first is cut to the second


def _fits(values: Array, unit: float) -> bool:
    steps = values / unit
    return bool(np.all(np.abs(steps - np.round(steps)) <= 2.0**-22 * np.abs(steps)))


def _exact_unit(values: Array, most: float) -> float | None:
    """Euclid's algorithm, in which float remainders are exact."""
    unit = float(values[0])
    while values[-1] / unit <= most:
        rests = np.fmod(values, unit)
        if not rests.any():
            return unit
        rest = float(rests[rests > 0].min())
        while rest:
            unit, rest = rest, float(np.fmod(unit, rest))
    return None


def find_unit(values: Array, most: float = 2.0**20) -> float | None:
    """The largest unit of which all values are multiples of at most `most`, allowing for float32's rounding."""
    sizes = np.unique(np.abs(values[values != 0]))
    if not len(sizes):
        return 1.0
    if unit := _exact_unit(sizes, most):
        return unit
    # Rounded multiples are told from chance only while they are small.
    for divisor in range(1, int(min(most, 2.0**12) * sizes[0] / sizes[-1]) + 1):
        if _fits(sizes[:8], sizes[0] / divisor) and _fits(sizes, sizes[0] / divisor):
            return float(sizes[-1] / np.round(sizes[-1] / sizes[0] * divisor))
    return None


def common_unit(scales: Array) -> float:
    """A unit in which every scale is whole: exactly, or else to float32's precision."""
    sizes = np.unique(np.abs(scales[scales != 0]))
    if not len(sizes):
        return 1.0
    if unit := _exact_unit(sizes, 2.0**FLOAT32_BITS if len(sizes) > 2 else 2.0**13):
        return unit
    if len(sizes) == 2:
        ratio = Fraction(sizes[0]) / Fraction(sizes[1])
        for bits in range(1, FLOAT32_BITS + 8):
            near = ratio.limit_denominator(1 << bits)
            if abs(near - ratio) <= ratio / 2**FLOAT32_BITS:
                return float(sizes[1]) / near.denominator
    return float(sizes[-1]) / 2.0**FLOAT32_BITS


@dataclass(frozen=True)
class Grid:
    """`scale * code + offset` is `unit * (factor * code + addend)`. Only an inexact grid leaves anything to round."""

    unit: Array
    factor: Array
    addend: Array
    exact: bool


def is_whole(values: Array) -> bool:
    return bool(np.all(np.abs(values - np.round(values)) <= 2.0**-36 + 2.0**-46 * np.abs(values)))


def common_grid(scale: Array, offset: Array, magnitude: Array | int, axis: int) -> Grid:
    """A positive unit, constant along the axis, for codes of up to `magnitude`."""
    rows = np.moveaxis(scale, axis, -1)
    numbers, first = number_rows(rows.reshape(-1, rows.shape[-1]))
    units = np.array([common_unit(row) for row in rows.reshape(-1, rows.shape[-1])[first]])
    unit = np.expand_dims(units[numbers].reshape(rows.shape[:-1]), axis)
    factor, exact = np.round(scale / unit), is_whole(scale / unit)
    span = max(float(np.max(np.abs(factor) * magnitude, axis=axis).min()), 1.0)
    while not is_whole(offset / unit) and span < 2.0**FLOAT32_BITS:
        unit, factor, span = unit / 2, factor * 2, span * 2
    addend = np.round(offset / unit)
    reach = np.max(np.abs(factor) * magnitude + np.abs(addend))
    if reach > 2.0**_MOST_GRID_BITS and (np.any(factor != 1) or addend.any()):
        coarser = power_of_two_below(reach) / 2.0**_COARSE_GRID_BITS
        return Grid(unit * coarser, factor / coarser, addend / coarser, exact=False)
    return Grid(unit, factor, addend, exact and is_whole(offset / unit))


def power_of_two_below(value: float) -> float:
    return float(2.0 ** np.floor(np.log2(value)))
