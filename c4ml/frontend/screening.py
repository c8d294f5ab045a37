"""Refuse a node before it is run or decomposed: one that is not supported, is too large, or holds nonsense."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper, numpy_helper, shape_inference

from c4ml.arith.arrays import Array
from c4ml.errors import C4mlError, UnsupportedError
from c4ml.extension.registry import DOMAIN, name_of, plugin_of
from c4ml.frontend.domains import is_built_in
from c4ml.frontend.quantizers import check_quantizer
from c4ml.frontend.registry import DECOMPOSITIONS
from c4ml.frontend.site import Tensor, Value
from c4ml.limits import MOST_ELEMENTS, check_shape

_POSITIVE = ("kernel_shape", "kernel_size", "kernel", "strides", "stride", "dilations", "group", "blocksize")
_MOST_NAMES = 3  # for each op in a message
_MOST_SHAPING_ELEMENTS = 64  # a constant this small may be a shape, a padding or a count


def refuse_unsupported(model: ModelProto, live: list[NodeProto]) -> None:
    """All at once. A standard op needs no decomposition if its operands are constant."""
    streams = {tensor.name for tensor in model.graph.input}
    read = {name for node in live if node.op_type != "Identity" for name in node.input}
    found = defaultdict(list)
    for node in live:
        if streamed := node.op_type not in ("Shape", "Size") and not streams.isdisjoint(node.input):
            streams.update(filter(None, node.output))
        if node.domain == DOMAIN or plugin_of(node):
            continue
        left_to_host = node.op_type in ("Softmax", "LogSoftmax") and read.isdisjoint(node.output)
        if not is_built_in(node.domain):
            found[name_of(node)].append(node.name)
        elif streamed and node.op_type not in DECOMPOSITIONS and not left_to_host:
            found[node.op_type].append(node.name)
    if found:
        listed = "; ".join(f"{op!r} ({_some(names)})" for op, names in found.items())
        raise C4mlError(
            f"not supported: {listed}. `c4ml ops` lists what is. "
            "To add an op, write a plug-in that registers that name, and give it with --plugin FILE.py."
        )


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    return f"node{'s' * (len(names) > 1)} {', '.join(map(repr, names[:_MOST_NAMES]))}{more}"


def screen(node: NodeProto, values: Mapping[str, Value], opset: int) -> None:
    if node.domain == DOMAIN:
        return
    operands = [values.get(name) for name in node.input]
    constants = [None if isinstance(operand, Tensor) else operand for operand in operands]
    check_quantizer(node, constants)
    if node.op_type == "STFT":
        _check_window(*(*constants, None, None, None, None)[2:4])
    for name, constant in zip(node.input, constants, strict=True):
        if constant is not None and constant.dtype.kind == "f" and np.isnan(constant).any():
            raise UnsupportedError(f"its operand {name!r} holds NaN. Check the model's training")
    for attribute in node.attribute:
        numbers = list(attribute.ints) if attribute.type == attribute.INTS else [attribute.i]
        if attribute.name in _POSITIVE and not all(0 < number <= MOST_ELEMENTS for number in numbers):
            raise UnsupportedError(f"its {attribute.name} is {numbers}. Give it sizes from 1 to {MOST_ELEMENTS:,}")
    if not node.domain:
        for shape in _result_shapes(node, values, opset):
            check_shape(shape)


def _check_window(window: Array | None, frame_length: Array | None) -> None:
    if window is not None and frame_length is not None and window.size != frame_length.item():
        raise UnsupportedError(
            f"its frames hold {frame_length.item()} samples and its window {window.size}. Make them equal"
        )


def _result_shapes(node: NodeProto, values: Mapping[str, Value], opset: int) -> list[list[int]]:
    """As far as onnx can tell without computing them."""
    operands = {name: values[name] for name in node.input if name in values}
    try:
        types = {name: helper.make_tensor_type_proto(_element_type(v), v.shape) for name, v in operands.items()}
        small = {
            name: numpy_helper.from_array(value, name)
            for name, value in operands.items()
            if not isinstance(value, Tensor) and value.size <= _MOST_SHAPING_ELEMENTS
        }
        results = shape_inference.infer_node_outputs(defs.get_schema(node.op_type, opset), node, types, small)
    except Exception:  # onnx is stricter than exporters are, and a real fault is reported when the node runs
        return []
    return [[max(dim.dim_value, 1) for dim in kind.tensor_type.shape.dim] for kind in results.values()]


def _element_type(value: Tensor | Array) -> int:
    real = isinstance(value, Tensor) or value.dtype.kind == "f"
    return helper.np_dtype_to_tensor_dtype(np.dtype(np.float32) if real else np.asarray(value).dtype)
