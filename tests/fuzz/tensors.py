"""A random graph as the reference sees it: tensors that know how they are computed, and what the contract promises."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import float_ops
import numpy as np


class Promise(IntEnum):
    """What the contract says of a quantizer that reads a tensor."""

    EXACT = 0  # rule 2
    SCALED = 1  # rule 2 still, but with float constants in it, which a further sum or product must round
    APPROXIMATE = 2  # rule 3
    STEEP = 3  # rule 3, past an unbounded slope


@dataclass(frozen=True)
class Grid:
    """A quantizer's values are origin + step * k for whole k."""

    step: np.ndarray | float
    origin: np.ndarray | float = 0.0
    leap: np.ndarray | float | None = None  # where rounding away from zero skips a code


@dataclass(eq=False)
class Tensor:
    """A constant, an input or an op's result. Unless it is constant, `values` has a few samples to fit scales to."""

    name: str
    values: np.ndarray
    op: str = ""
    operands: tuple = ()
    attributes: dict = field(default_factory=dict)
    constant: bool = False
    promise: Promise = Promise.EXACT
    accumulator: bool = False  # whole numbers with a scale and an offset, which rule 4 keeps exact
    grid: Grid | None = None
    codes: tuple = ()  # an input's least and greatest k on its grid

    @property
    def shape(self):
        return self.values.shape if self.constant else self.values.shape[1:]

    @property
    def size(self):
        return int(np.prod(self.shape))

    @property
    def sources(self):
        """The operands that are not constant."""
        return [operand for operand in self.operands if operand and not operand.constant]

    @cached_property
    def reach(self):
        """A magnitude that few values pass."""
        sizes = np.sort(abs(self.values[np.isfinite(self.values) & (self.values != 0)]), axis=None)
        return float(sizes[int(0.95 * len(sizes))]) if len(sizes) else 0.0

    def compute(self, *sources):
        return compute(self.op, self.operands, self.attributes, sources)


def compute(op, operands, attributes, sources):
    """An op's result, given values for those of its operands that are not constant."""
    if op in float_ops.POINTWISE or op == "Expand":
        # Broadcasting adds axes behind that of the samples.
        rank = len(operands[1].values) if op == "Expand" else max(len(o.shape) for o in operands if o)
        sources = [x.reshape(len(x), *[1] * (rank + 1 - x.ndim), *x.shape[1:]) for x in sources]
    given = iter(sources)
    arguments = [operand and (operand.values if operand.constant else next(given)) for operand in operands]
    with np.errstate(all="ignore"):
        return np.asarray(float_ops.OPS[op](*arguments, **attributes), float)
