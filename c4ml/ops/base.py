"""What the ops with a float result have in common."""

from typing import Any

from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.custom_op.base import CustomOp


class PreprocessOp(CustomOp):
    def get_nodeattr_types(self) -> dict[str, Any]:
        return {}

    def infer_node_datatype(self, model: ModelWrapper) -> None:
        model.set_tensor_datatype(self.onnx_node.output[0], DataType["FLOAT32"])

    def verify_node(self) -> None:
        pass

    def leading_shape(self, model: ModelWrapper, frames: int) -> list[int]:
        """All axes but the last. qonnx asks for a node's shape before it has inferred the input's."""
        shape = model.get_tensor_shape(self.onnx_node.input[0])
        if shape and all(shape):
            return list(shape[:-1])
        return [model.get_tensor_shape(model.graph.input[0].name)[0] or 1, frames]
