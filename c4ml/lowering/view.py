"""A tensor as a label on a stream. Moving and scaling it change only the label, and cost no hardware."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from c4ml.arith.arrays import Array, shrink
from c4ml.arith.expression import Code, Scaled
from c4ml.blocks.checkpoint import Accuracy
from c4ml.blocks.stream import Format


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    format: Format
    low: Array  # of each position that a view uses
    high: Array


def linear(scale: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Scaled:
    return Code().scaled(shrink(scale), shrink(offset))


@dataclass(frozen=True, eq=False)
class View:
    """Element i is `value` of the code at position `where[i]`, or `constant[i]` if that is negative."""

    stream: Stream
    where: Array
    value: Scaled
    accuracy: Accuracy = Accuracy.EXACT  # since the last quantizer
    constant: Array = field(default_factory=lambda: np.zeros(()))
    tensor: str = ""  # the last one of the graph that it stood for

    @property
    def shape(self) -> tuple[int, ...]:
        return self.where.shape

    @property
    def is_linear(self) -> bool:
        return isinstance(self.value.argument, Code)

    @property
    def is_constant(self) -> bool:
        return bool(self.where.max() < 0) or not self.value.gain.any()

    @property
    def constants(self) -> Array:
        """The elements of a view that `is_constant`."""
        return shrink(np.where(self.where < 0, self.constant, self.value.bias))

    @property
    def has_constants(self) -> bool:
        return bool(self.where.min() < 0)

    def ranked(self, parameter: Array) -> Array:
        return parameter.reshape((1,) * (self.where.ndim - parameter.ndim) + parameter.shape)

    @property
    def scale(self) -> Array:
        return self.ranked(self.value.gain)

    @property
    def offset(self) -> Array:
        return self.ranked(self.value.bias)

    def at_best(self, accuracy: Accuracy) -> "View":
        return replace(self, accuracy=max(self.accuracy, accuracy))

    def rounded_unless(self, exact: bool) -> "View":
        return self.at_best(Accuracy.EXACT if exact else Accuracy.FLOAT32)

    def moved(self, rearrange: Callable[[Array], Array]) -> "View":
        """Do to the tensor what `rearrange` does to an array."""
        return self.picked(rearrange(np.arange(self.where.size).reshape(self.shape)))

    def picked(self, index: Array, fill: ArrayLike = ()) -> "View":
        """As the `Move` primitive."""

        def pick(array: Array, filled: ArrayLike) -> Array:
            return np.append(np.broadcast_to(array, self.shape), np.broadcast_to(filled, np.shape(fill)))[index]

        def parameter(array: Array) -> Array:
            return array.reshape(()) if array.size == 1 else shrink(pick(array, 0), real)

        where = pick(self.where, -1)
        real = where >= 0
        constant = np.zeros(()) if real.all() else shrink(pick(self.constant, fill), ~real)
        value = self.value.map(parameter) if real.any() else linear()
        return replace(self, where=where, value=value, constant=constant)


def axis_order(where: Array, source: Array | None = None) -> tuple[int, ...]:
    """The axes from the slowest to the fastest, as positions run. Axes of length one keep their places."""

    def stride(axis: int) -> float:
        positions = np.moveaxis(where, axis, 0)
        valid = (positions[1:] >= 0) & (positions[:-1] >= 0)
        if source is not None:
            valid &= np.diff(np.moveaxis(source, axis, 0), axis=0) == 0
        steps = np.abs(np.diff(positions, axis=0))[valid]
        return float(steps.max() or np.inf) if steps.size else 0.0  # repeats go outermost, and sources interleave

    ordered = iter(sorted((axis for axis, size in enumerate(where.shape) if size > 1), key=lambda axis: -stride(axis)))
    return tuple(next(ordered) if size > 1 else axis for axis, size in enumerate(where.shape))


def elements_in(order: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """The flat index of each element, as they travel."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).transpose(order).ravel()


def positions_in(order: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    return np.argsort(elements_in(order, shape)).reshape(shape)
