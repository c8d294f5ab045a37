"""A constant table as columns of bits, for the `rom` cell."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from c4ml.arith.arrays import Array, number_rows
from c4ml.emit.expressions import bit_planes, literal


class Columns(NamedTuple):
    distinct: Array  # [columns, words], leaving out those that are constant
    wiring: list[str]  # the parts of a word, from its highest bit


def table_columns(values: Array, bits: int, bus: str) -> Columns:
    """`bus` will hold one bit of each distinct column."""
    columns = bit_planes(values, bits).T
    varies = np.ptp(columns, axis=1) > 0
    numbers, first = number_rows(columns[varies])
    places = np.full(len(columns), -1)
    places[varies] = numbers
    wiring = []
    for _, members in groupby(range(len(columns)), key=lambda n: (n - places[n], 0) if varies[n] else (n, 1)):
        low, *rest = members
        span = f"{places[rest[-1]]}:" if rest else ""
        wiring.append(f"{bus}[{span}{places[low]}]" if varies[low] else literal(columns[low, 0], 1))
    return Columns(columns[varies][first], wiring[::-1])
