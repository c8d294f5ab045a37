"""The reference's values, with the bounds within which the contract lets them lie.

Each op widens the bounds by what float32 would round there, which is nothing where float32 is exact. So an exact tie
on a binary grid is held to the rounding mode, and a zero to zero. A decision on an approximate value also allows for
its noise. Bounds of NaN allow anything.
"""

from functools import reduce
from itertools import product
from typing import NamedTuple

import float_ops
import numpy as np
from tensors import Promise

FLOAT32_ERROR = 2.0**-22  # of a few roundings, as a share of the value
FLOAT32_LEAST = 2.0**-126
NOISE = 2.0**-10  # of an approximate value at a decision, as a share of its reach
WAVY = {"Sin", "Cos", "Gelu", "Mish", "Swish", "HardSwish"}  # with an extreme elsewhere than at zero


class Bounded(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def widened(self, margin):
        margin = np.where(np.isinf(self.value), 0, margin)
        return Bounded(self.value, self.low - margin, self.high + margin)

    def unknown(self, where):
        return Bounded(self.value, np.where(where, np.nan, self.low), np.where(where, np.nan, self.high))

    @property
    def surely_zero(self):
        return (self.low == 0) & (self.high == 0)

    @property
    def nearest_to_zero(self):
        return np.clip(0, self.low, self.high)


def fits_float32(x):
    return x.astype(np.float32) == x


def rounded(x, exact=False, magnitude=None):
    """`x` as float32 may have it, but for where that is `exact`."""
    magnitude = np.maximum(abs(x.low), abs(x.high)) if magnitude is None else magnitude
    margin = FLOAT32_ERROR * magnitude + FLOAT32_LEAST
    return x.widened(np.where((magnitude == 0) | (exact & (x.low == x.high) & fits_float32(x.value)), 0, margin))


def stored(values):
    return rounded(Bounded(values, values, values), exact=True)


def with_noise(source, x):
    if source.promise < Promise.APPROXIMATE:
        return x
    return x.widened(np.where(x.surely_zero, 0, NOISE * source.reach))


def at_corners(tensor, sources):
    value = tensor.compute(*(x.value for x in sources))
    corners = [tensor.compute(*corner) for corner in product(*((x.low, x.high) for x in sources))]
    corners += [value, tensor.compute(*(x.nearest_to_zero for x in sources))]
    return Bounded(value, reduce(np.minimum, corners), reduce(np.maximum, corners))


def anywhere(tensor, masks):
    """Where any of the sources' masks holds, in the shape of a pointwise result."""
    rank = len(tensor.shape) + 1
    return reduce(np.logical_or, (m.reshape(len(m), *[1] * (rank - m.ndim), *m.shape[1:]) for m in masks))


def pointwise(tensor, sources):
    op, last = tensor.op, sources[-1]
    if op in ("Sqrt", "Log") or (op == "Pow" and tensor.operands[1].constant and tensor.operands[1].values % 1):
        sources = [Bounded(last.value, np.maximum(last.low, 0), last.high)]
    y = at_corners(tensor, sources)
    if op == "Reciprocal" or (op == "Div" and not tensor.operands[1].constant):
        y = y.unknown(anywhere(tensor, [(last.nearest_to_zero == 0) & ~last.surely_zero]))
    if op in WAVY:
        y = y.widened((last.high - last.low) ** 2)
    if op in float_ops.CHOICES:
        return y
    if op == "Sum":
        terms = tensor.compute(*(abs(x.value) for x in sources))
        return rounded(y, (tensor.promise <= Promise.SCALED) & fits_float32(terms), terms)
    if op == "Log":
        return rounded(y, magnitude=abs(y.value) + 1)
    return rounded(y, exact=tensor.promise <= Promise.SCALED)


def decision(tensor, sources):
    if tensor.op == "IsNaN":
        return stored(tensor.compute(sources[0].value))
    sources = list(map(with_noise, tensor.sources, sources))
    y = at_corners(tensor, sources)
    if tensor.op == "Equal":
        a, b = sources if len(sources) == 2 else (sources[0], Bounded(*[tensor.operands[1].values] * 3))
        may, must = (a.low <= b.high) & (b.low <= a.high), (a.low == b.high) & (b.low == a.high)
        y = Bounded(y.value, must * 1.0, may * 1.0)
    lost = anywhere(tensor, [np.isnan(x.low + x.high) for x in sources])
    if tensor.op in ("Ceil", "Floor", "Round", "Sign"):
        return y.unknown(lost)
    return Bounded(y.value, np.where(lost, 0, y.low), np.where(lost, 1, y.high))


def quantizer(tensor, sources):
    (x,) = sources
    if tensor.op in ("Quant", "IntQuant", "QuantizeLinear"):
        scale, zero = (operand.values for operand in tensor.operands[1:3])
        exact = fits_float32(x.value / scale) & fits_float32(x.value / scale + zero) & (np.frexp(scale)[0] == 0.5)
        x = rounded(x, exact, np.where(x.surely_zero, 0, abs(x.value) + abs(zero) * scale))
    return Bounded(*map(tensor.compute, x))


def monotone(tensor, sources):
    return Bounded(*(tensor.compute(*side) for side in zip(*sources, strict=True)))


def linear(tensor, sources):
    (x,), (source,) = sources, tensor.sources
    # The op's matrix, read off from its results on one element at a time.
    unit = 2.0 ** np.frexp(source.reach)[1]
    probed = tensor.compute(unit * np.eye(source.size + 1, source.size).reshape(-1, *source.shape))
    gains, bias = abs(probed[:-1] - probed[-1]).reshape(source.size, -1) / unit, abs(probed[-1])
    if tensor.op in float_ops.SPECTRAL:
        gains = np.full_like(gains, gains.max())  # an FFT spreads its roundings over all bins

    def through(sizes):
        return (sizes.reshape(len(sizes), -1) @ gains).reshape(-1, *tensor.shape)

    value, terms = tensor.compute(x.value), through(abs(x.value)) + bias
    if tensor.op == "BatchNormalization":
        terms = terms + gains.max(0).reshape(tensor.shape) * abs(tensor.operands[3].values).max()
    y = Bounded(value, value, value).widened(through(np.maximum(x.high - x.value, x.value - x.low)))
    return rounded(y, (tensor.promise <= Promise.SCALED) & fits_float32(terms), terms)


def norm(tensor, sources):
    (x,) = sources
    sides = x.value, x.nearest_to_zero, np.maximum(abs(x.low), abs(x.high))
    return rounded(Bounded(*map(tensor.compute, sides)), exact=tensor.promise <= Promise.SCALED)


def index(tensor, sources):
    """From the first to the last element that may win."""
    (source,), axis = tensor.sources, float_ops.past_samples(tensor.attributes["axis"])
    x, winner = with_noise(source, sources[0]), tensor.compute(sources[0].value)
    x = x if tensor.op == "ArgMax" else Bounded(-x.value, -x.high, -x.low)
    may_win = ~(x.high < x.low.max(axis, keepdims=True))
    # Equal codes are equal in float32 too, so the op's own rule settles their tie.
    settled = (x.low == x.high) | bool(source.grid) & (x.high - x.low <= 4 * FLOAT32_ERROR * abs(x.value))
    plain = np.all(~may_win | (settled & (x.value == x.value.max(axis, keepdims=True))), axis).reshape(winner.shape)
    first, last = (float_ops.arg_max(may_win, axis - (axis > 0), 0, end).reshape(winner.shape) for end in (0, 1))
    return Bounded(winner, np.where(plain, winner, first), np.where(plain, winner, last))


RULES = {
    **dict.fromkeys(float_ops.POINTWISE, pointwise),
    **dict.fromkeys(float_ops.DECISIONS, decision),
    **dict.fromkeys(float_ops.QUANTIZERS, quantizer),
    **dict.fromkeys(float_ops.MONOTONE, monotone),
    **dict.fromkeys(float_ops.LINEAR | float_ops.SPECTRAL, linear),
    **dict.fromkeys(float_ops.NORMS, norm),
    **dict.fromkeys(float_ops.INDICES, index),
}


def bounded(tensor, known):
    """An op's result, from the bounded values of the tensors before it."""
    return RULES[tensor.op](tensor, [known[source] for source in tensor.sources])
