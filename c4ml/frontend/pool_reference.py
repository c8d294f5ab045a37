"""MaxPool and AveragePool by their definition. onnx's reference fails on uneven padding, dilation and `ceil_mode`."""

from collections.abc import Mapping
from math import ceil, floor
from typing import Any

import numpy as np

from c4ml.arith.arrays import Array


def _axis_windows(size: int, axis: int, rank: int, attributes: Mapping[str, Any]) -> tuple[Array, Array]:
    """[outputs, kernel]: the position under each tap, and whether it is on the input or its declared padding."""
    kernel = attributes["kernel_shape"][axis]
    stride, dilation = (attributes.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
    before, after = attributes.get("pads", [0] * 2 * rank)[axis::rank]
    reach, auto_pad = (kernel - 1) * dilation + 1, attributes.get("auto_pad", "NOTSET")
    if auto_pad != "NOTSET":
        total = 0 if auto_pad == "VALID" else max((ceil(size / stride) - 1) * stride + reach - size, 0)
        before = (ceil if auto_pad == "SAME_LOWER" else floor)(total / 2)
        after = total - before
    count = (ceil if attributes.get("ceil_mode") else floor)((size + before + after - reach) / stride) + 1
    if attributes.get("ceil_mode") and (count - 1) * stride >= size + before:
        count -= 1
    positions = np.arange(count)[:, None] * stride - before + np.arange(kernel) * dilation
    return positions, positions < size + after


def pool(op_type: str, x: Array, attributes: Mapping[str, Any]) -> Array:
    for axis, size in enumerate(x.shape[2:]):
        positions, declared = _axis_windows(size, axis, x.ndim - 2, attributes)
        inside = (positions >= 0) & (positions < size)
        windows = np.moveaxis(x, axis + 2, -1)[..., positions.clip(0, size - 1)]
        if op_type == "MaxPool":
            pooled = windows.max(axis=-1, where=inside, initial=x.min())
        else:
            counted = declared if attributes.get("count_include_pad") else inside
            pooled = windows.sum(axis=-1, where=inside) / counted.sum(axis=-1).astype(x.dtype)
        x = np.moveaxis(pooled, -1, axis + 2)
    return x
