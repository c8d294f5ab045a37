"""Work out each tensor's accuracy from the model itself, so that the hardware's own label need not be trusted."""

from collections.abc import Collection

import numpy as np
from onnx import NodeProto

from c4ml.arith.arrays import Array
from c4ml.verification import op_kinds
from c4ml.verification.reference import Reference, ReferenceRun

_MASK = 1e30  # a value beyond this stands for infinity, as the lowest float does in padding
_FIXED_POINT_STEP = 2.0**-16
_LAST_BITS = 2.0**-51  # of a mantissa


def ordinary(values: Array) -> Array:
    """Return the values that are neither NaN, infinite nor a mask."""
    return np.asarray(values[np.abs(values) < _MASK])


class TensorClasses:
    """Sorts the model's tensors by the ops that lie between them and the quantizers before them."""

    def __init__(self, reference: Reference, fed: Collection[str]) -> None:
        self.computed: set[str] = set()  # by arithmetic, and not only picked
        self.approximate: set[str] = set()  # with unquantized numbers, and so under rule 3
        self.steep: set[str] = set()  # past a slope with no bound
        self.discrete: set[str] = set()  # from the results of comparisons and choices alone
        self._scaled: set[str] = set()  # by weights, a gain or an average's count
        self._reference, self._fed = reference, fed
        for node in reference.nodes:
            self._visit(node, [name for name in reference.streams(node) if name not in fed])

    def is_noisy(self, tensor: str) -> bool:
        """Tell whether a tensor carries rule 3's noise, as its readers see it."""
        return tensor in self.approximate and tensor not in self.discrete and tensor not in self._fed

    def _visit(self, node: NodeProto, sources: list[str]) -> None:
        kind, streams = op_kinds.kind_of(node), self._reference.streams(node)
        divides = kind == "Div" and node.input[1] in streams
        for tensors, begins in (
            (self.computed, kind not in op_kinds.SELECTIONS),
            (self.approximate, divides or not self._is_quantized_arithmetic(node, sources)),
            (self.steep, divides or kind not in op_kinds.BOUNDED_SLOPES),
            (self._scaled, kind in op_kinds.WEIGHTED | op_kinds.GAINS | op_kinds.SUMS),
        ):
            if begins or tensors.intersection(sources):
                tensors.update(node.output)
        if kind in op_kinds.COMPARISONS | op_kinds.CHOICES:
            self.discrete.add(node.output[-1])
        elif sources == streams and self.discrete.issuperset(streams):
            self.discrete.update(node.output)

    def _is_quantized_arithmetic(self, node: NodeProto, sources: list[str]) -> bool:
        """Tell whether a node can be part of a quantized layer, which must be exact."""
        kind, sums_scaled = op_kinds.kind_of(node), bool(self._scaled.intersection(sources))
        if kind in op_kinds.WEIGHTED:
            return bool(self._reference.quantized_constants.intersection(node.input[:2])) and not sums_scaled
        if kind in op_kinds.SUMS:
            return not sums_scaled
        if kind in op_kinds.GAINS:
            return len(self._reference.streams(node)) == 1
        return kind != "lmfe" and kind in op_kinds.SELECTIONS | op_kinds.OFFSETS | op_kinds.DECISIONS


def _is_fixed_point(values: Array) -> bool:
    """Whether values lie on a binary grid and leave float64's last bits unused, as a sum that it rounded would not."""
    return not (np.any(values % _FIXED_POINT_STEP > 0) or np.any(np.frexp(values)[0] % _LAST_BITS > 0))


class Survey:
    """Records what kinds of values each tensor has held, over the samples so far."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._beyond_float32: set[str] = set()
        self._beyond_fixed_point: set[str] = set()
        self._limits: dict[str, tuple[float, float]] = {}
        self.always_zero: dict[str, Array] = {}  # which elements of a comparison's operand
        deciding = (node for node in reference.nodes if node.op_type in op_kinds.COMPARISONS | op_kinds.CHOICES)
        self._compared = {name for node in deciding for name in reference.streams(node)}

    @np.errstate(all="ignore")
    def add(self, run: ReferenceRun) -> None:
        for name in run.results:
            if (values := run.read[name]).dtype.kind != "f":
                continue
            if name not in self._beyond_float32 and np.any(np.abs(values.astype(np.float32) - values) > 0):
                self._beyond_float32.add(name)
            if name not in self._beyond_fixed_point and not _is_fixed_point(values):
                self._beyond_fixed_point.add(name)
            if name in self._compared:
                (low, high), seen = self._limits.get(name, (0.0, 0.0)), ordinary(values)
                self._limits[name] = seen.min(initial=low), seen.max(initial=high)
                self.always_zero[name] = self.always_zero.get(name, True) & (values == 0)

    def span(self, tensor: str) -> float:
        """Return the width of the range of a comparison's or a choice's operand, with zero counted in."""
        low, high = self._limits.get(tensor, (0.0, 0.0))
        return high - low

    def rounded(self, segment: list[NodeProto], wide_is_exact: bool) -> set[str]:
        """Return a segment's tensors that float32's error reaches. `wide_is_exact` exempts fixed point of any width."""

        def errs(name: str) -> bool:
            return name in self._beyond_float32 and (name in self._beyond_fixed_point or not wide_is_exact)

        found: set[str] = set()
        for node in segment:
            streams = self._reference.streams(node)
            found.update(filter(errs, streams))
            inherits = node.op_type not in op_kinds.DECISIONS and found.intersection(streams)
            found.update(name for name in node.output if inherits or errs(name))
        return found
