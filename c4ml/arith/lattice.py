"""Write real numbers as integers times one unit: weights, and scales that have to meet."""

from fractions import Fraction

import numpy as np

from c4ml.arith.arrays import Array, number_rows

FLOAT32_BITS = 25  # a relative error of 2**-25 is below float32's own
_MOST_EXACT_RATIO = 2.0**52  # past this, float64 cannot tell whether a quotient is whole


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


def simplest(scales: Array, axis: int) -> Array:
    """Along an axis, the largest of the magnitudes with the fewest digits, or 1 if all are zero.

    It is the one to keep exact, since its multiples are exact in float32 too, and can be ties at a quantizer.
    """
    sizes = np.abs(scales)
    digits = (np.frexp(sizes)[0] * 2.0**53).astype(np.int64)
    # Long ones rank alike, but for the unit of an earlier sum, which divides a power of two.
    divides = are_whole(np.frexp(1 / np.where(sizes > 0, sizes, 1))[0] * 2**20)
    rank = np.where(digits & -digits >= 2**37, digits & -digits, 1 + divides) * (sizes > 0)
    found = np.where(rank == rank.max(axis=axis, keepdims=True), sizes, 0).max(axis=axis, keepdims=True)
    return np.where(found > 0, found, 1.0)


def common_unit(scales: Array) -> float:
    """A unit in which every scale is whole: exactly, or else to float32's precision of that scale itself."""
    sizes = np.unique(np.abs(scales[scales != 0]))
    if not len(sizes):
        return 1.0
    spread = float(sizes[-1] / sizes[0])
    if unit := _exact_unit(sizes, min(spread * 2.0 ** (FLOAT32_BITS if len(sizes) > 2 else 12), _MOST_EXACT_RATIO)):
        return unit
    kept = float(simplest(sizes, axis=0)[0])
    if len(sizes) == 2:
        ratio = Fraction(sizes[1]) / Fraction(sizes[0])
        # A ratio that only float64 has rounded comes first: an earlier sum may have made a unit such as 1 / 107.
        for bits, precision in [(17, 50), *((bits, FLOAT32_BITS) for bits in range(FLOAT32_BITS + 1))]:
            near = ratio.limit_denominator(1 << bits)
            if abs(near - ratio) <= ratio / 2**precision:
                return kept / (near.denominator if kept == sizes[0] else near.numerator)
    return kept * power_of_two_below(sizes[0] / kept) / 2.0**FLOAT32_BITS


def common_units(scale: Array, axis: int) -> Array:
    """A `common_unit` for each row along the axis, which is kept with a length of one."""
    rows = np.moveaxis(scale, axis, -1)
    numbers, first = number_rows(rows.reshape(-1, rows.shape[-1]))
    units = np.array([common_unit(row) for row in rows.reshape(-1, rows.shape[-1])[first]])
    return np.expand_dims(units[numbers].reshape(rows.shape[:-1]), axis)


def are_whole(values: Array) -> Array:
    """For each value, whether only float64's error parts it from a whole number. A tiny one is not taken for zero."""
    return np.abs(values - np.round(values)) <= 2.0**-36 * np.minimum(np.abs(values), 1) + 2.0**-46 * np.abs(values)


def is_whole(values: Array) -> bool:
    return bool(np.all(are_whole(values)))


def power_of_two_below(value: float) -> float:
    return float(2.0 ** np.floor(np.log2(value)))
