"""The pointwise functions, with what it takes to bound each over an interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from c4ml.arith.arrays import Array, piece_of
from c4ml.arith.rounding import snap

Bounds = tuple[Array, Array]


@dataclass(frozen=True)
class Function:
    """Monotone in each argument, apart from `turns` and a `pole` at zero in the first."""

    apply: Callable[..., Array]
    kind: Literal["piecewise linear", "integer", "smooth"] = "smooth"
    turns: tuple[float, ...] = ()
    pole: bool = False

    def __call__(self, *arguments: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.apply(*arguments)

    def bounds(self, first: Bounds, *others: Bounds) -> Bounds:
        candidates = [*first, *(np.clip(turn, *first) for turn in self.turns)]
        values = np.broadcast_arrays(*(self(*corner) for corner in product(candidates, *others)))
        low, high = np.min(values, axis=0), np.max(values, axis=0)
        if self.pole:
            crosses = (first[0] < 0) & (first[1] >= 0)
            return np.where(crosses, -np.inf, low), np.where(crosses, np.inf, high)
        return low, high


@dataclass(frozen=True)
class Wave(Function):
    """A sinusoid that peaks at its one turn."""

    def bounds(self, first: Bounds, *others: Bounds) -> Bounds:
        start, end = ((limit - self.turns[0]) / (2 * np.pi) for limit in first)
        peak, dip = (np.floor(end - shift) >= start - shift for shift in (0.0, 0.5))
        one, other = map(self, first)
        return np.where(dip, -1.0, np.minimum(one, other)), np.where(peak, 1.0, np.maximum(one, other))


def _erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[float])(x)


def _softplus(x: Array) -> Array:
    return np.logaddexp(0, x)


def _gelu_tanh(x: Array) -> Array:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


FUNCTIONS = {
    "add": Function(np.add, "piecewise linear"),
    "max": Function(np.maximum, "piecewise linear"),
    "min": Function(np.minimum, "piecewise linear"),
    "abs": Function(np.abs, "piecewise linear", turns=(0,)),
    "leaky": Function(lambda x, slope: np.where(x < 0, x * slope, x), "piecewise linear", turns=(0,)),
    "floor": Function(lambda x: np.floor(snap(x)), "integer"),
    "ceil": Function(lambda x: np.ceil(snap(x)), "integer"),
    "round": Function(lambda x: np.round(snap(x)), "integer"),
    "sign": Function(lambda x: np.sign(snap(x)), "integer"),
    "positive": Function(lambda x: (snap(x) > 0) * 1.0, "integer"),
    "isnan": Function(lambda x: np.isnan(x) * 1.0, "integer"),
    "mul": Function(np.multiply),
    "square": Function(np.square, turns=(0,)),
    "pow": Function(np.power, turns=(0,)),
    "reciprocal": Function(lambda x: 1 / (x + 0.0), pole=True),
    "sqrt": Function(lambda x: np.sqrt(np.where(np.abs(x) < 2.0**-50, 0, x))),
    "exp": Function(np.exp),
    "log": Function(np.log),
    "log2": Function(np.log2),
    "erf": Function(_erf),
    "atan": Function(np.arctan),
    "cos": Wave(np.cos, turns=(0,)),
    "sin": Wave(np.sin, turns=(math.pi / 2,)),
    "tanh": Function(np.tanh),
    "sigmoid": Function(lambda x: 1 / (1 + np.exp(-x))),
    "softplus": Function(_softplus),
    "softsign": Function(lambda x: x / (1 + np.abs(x))),
    "elu": Function(lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), turns=(0,)),
    "hardswish": Function(lambda x: x * np.clip(x / 6 + 0.5, 0, 1), turns=(-1.5,)),
    "gelu": Function(lambda x: x / 2 * (1 + _erf(x / math.sqrt(2))), turns=(-0.7517915246935645,)),
    "gelu_tanh": Function(_gelu_tanh, turns=(-0.7524614220710163,)),
    "mish": Function(lambda x: x * np.tanh(_softplus(x)), turns=(-1.1924312145154952,)),
}
ROUNDINGS = {"floor": -0.5, "ceil": 0.5, "round": 0.0}  # what each adds on average


def count_thresholds(values: Array, rows: Array, thresholds: Array) -> Array:
    """How many of its row's sorted thresholds each value reaches."""
    values, rows = np.broadcast_arrays(values, rows.astype(np.int64))
    lifted = values + 2.0**-48 * np.abs(values)  # a value that float64's error left just short still reaches
    return piece_of(thresholds, rows, lifted).astype(float)
