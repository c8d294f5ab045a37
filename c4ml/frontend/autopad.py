"""The padding that `auto_pad` stands for, as onnxruntime computes it.

A dilated pool is the exception: onnxruntime overlooks the dilation, against the specification and its test cases.
"""

from collections.abc import Mapping, Sequence
from math import trunc
from typing import Any

from c4ml.errors import UnsupportedError


def explicit_pads(op_type: str, given: Mapping[str, Any], sizes: Sequence[int], kernel: Sequence[int]) -> list[int]:
    """In the form of the attribute `pads`. A negative one skips elements, where a stride is longer than its window."""
    rank, mode = len(sizes), given.get("auto_pad") or "NOTSET"
    if mode == "NOTSET":
        return list(given.get("pads", [0] * 2 * rank))
    if mode == "VALID":
        return [0] * 2 * rank
    if mode not in ("SAME_UPPER", "SAME_LOWER"):
        raise UnsupportedError(f"its auto_pad {mode!r} is unknown. Use NOTSET, VALID, SAME_UPPER or SAME_LOWER")
    strides, dilations = (given.get(name, [1] * rank) for name in ("strides", "dilations"))
    befores, afters = [], []
    for size, taps, stride, dilation in zip(sizes, kernel, strides, dilations, strict=True):
        total = (size - 1) // stride * stride + (taps - 1) * dilation + 1 - size
        if op_type == "MaxPool":
            total = max(total, 0)  # onnxruntime has no result for less
        skips_less = op_type == "Conv" and total < 0
        befores.append(trunc((total + (mode == "SAME_LOWER") + skips_less) / 2))
        afters.append(total - befores[-1])
    return befores + afters
