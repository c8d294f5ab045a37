"""A real value as a function of one integer code. Its constants are arrays, so each element may have its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from c4ml.arith.arrays import Array
from c4ml.arith.functions import FUNCTIONS, ROUNDINGS, Bounds, count_thresholds

Edit = Callable[[Array], Array]


class Expression(ABC):
    @abstractmethod
    def __call__(self, codes: Array) -> Array: ...

    @abstractmethod
    def bounds(self, low: Array, high: Array) -> Bounds:
        """Limits that hold for every code from `low` to `high`, and are exact where the two are equal."""

    @abstractmethod
    def map(self, edit: Edit) -> "Expression":
        """The same formula with each constant edited."""

    @abstractmethod
    def kinds(self) -> Iterator[str]:
        """The kind of each function in the formula."""

    def constants(self) -> list[Array]:
        found: list[Array] = []

        def note(constant: Array) -> Array:
            found.append(constant)
            return constant

        self.map(note)
        return found

    def at(self, elements: Array) -> "Expression":
        """For constants that are vectors: the formula of the chosen elements."""
        return self.map(lambda constant: constant[elements] if constant.size > 1 else constant.reshape(()))

    def scaled(self, gain: ArrayLike = 1.0, bias: ArrayLike = 0.0) -> "Scaled":
        return Scaled(self, np.asarray(gain, float), np.asarray(bias, float))

    def unrounded(self) -> "Expression":
        """The formula with each inner rounding replaced by its mean effect."""
        return self

    @property
    def piecewise_linear(self) -> bool:
        return all(kind == "piecewise linear" for kind in self.kinds())


@dataclass(frozen=True)
class Code(Expression):
    def __call__(self, codes: Array) -> Array:
        return codes.astype(float)

    def bounds(self, low: Array, high: Array) -> Bounds:
        return self(low), self(high)

    def map(self, edit: Edit) -> Expression:
        return self

    def kinds(self) -> Iterator[str]:
        yield from ()


@dataclass(frozen=True, eq=False)
class Constant(Expression):
    value: Array

    def __call__(self, codes: Array) -> Array:
        return self.value

    def bounds(self, low: Array, high: Array) -> Bounds:
        return self.value, self.value

    def map(self, edit: Edit) -> Expression:
        return Constant(edit(self.value))

    def kinds(self) -> Iterator[str]:
        yield from ()


@dataclass(frozen=True, eq=False)
class Scaled(Expression):
    argument: Expression
    gain: Array
    bias: Array

    def __call__(self, codes: Array) -> Array:
        return self._apply(self.argument(codes))

    def _apply(self, values: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return values * self.gain + self.bias

    def bounds(self, low: Array, high: Array) -> Bounds:
        one, other = map(self._apply, self.argument.bounds(low, high))
        return np.minimum(one, other), np.maximum(one, other)

    def map(self, edit: Edit) -> "Scaled":
        return Scaled(self.argument.map(edit), edit(self.gain), edit(self.bias))

    def kinds(self) -> Iterator[str]:
        return self.argument.kinds()

    def unrounded(self) -> Expression:
        return self.argument.unrounded().scaled(self.gain, self.bias)

    def scaled(self, gain: ArrayLike = 1.0, bias: ArrayLike = 0.0) -> "Scaled":
        return self.argument.scaled(self.gain * np.asarray(gain), self.bias * np.asarray(gain) + np.asarray(bias))


@dataclass(frozen=True, eq=False)
class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]

    def __call__(self, codes: Array) -> Array:
        return FUNCTIONS[self.function](*(argument(codes) for argument in self.arguments))

    def bounds(self, low: Array, high: Array) -> Bounds:
        return FUNCTIONS[self.function].bounds(*(argument.bounds(low, high) for argument in self.arguments))

    def map(self, edit: Edit) -> Expression:
        return Call(self.function, tuple(argument.map(edit) for argument in self.arguments))

    def kinds(self) -> Iterator[str]:
        yield FUNCTIONS[self.function].kind
        for argument in self.arguments:
            yield from argument.kinds()

    def unrounded(self) -> Expression:
        arguments = tuple(argument.unrounded() for argument in self.arguments)
        if self.function in ROUNDINGS:
            return arguments[0].scaled(bias=ROUNDINGS[self.function])
        return Call(self.function, arguments)


@dataclass(frozen=True, eq=False)
class Count(Expression):
    """The number of thresholds that the argument reaches, in the row of `thresholds` that `rows` names."""

    argument: Expression
    rows: Array
    thresholds: Array

    def __call__(self, codes: Array) -> Array:
        return count_thresholds(self.argument(codes), self.rows, self.thresholds)

    def bounds(self, low: Array, high: Array) -> Bounds:
        least, most = (count_thresholds(end, self.rows, self.thresholds) for end in self.argument.bounds(low, high))
        return least, most

    def map(self, edit: Edit) -> Expression:
        return Count(self.argument.map(edit), edit(self.rows), self.thresholds)

    def kinds(self) -> Iterator[str]:
        yield "integer"
        yield from self.argument.kinds()
