"""An activation from its NumPy function alone: Snake, with a frequency for each channel.

    c4ml build model.onnx -o design --plugin examples/plugins/pointwise.py

Run this file to try it on a model of three nodes.
"""

from typing import Any

import numpy as np
import onnx.parser

import c4ml
from c4ml import plugins


@plugins.pointwise("acme::Snake")
def snake(x: Any, alpha: Any) -> Any:
    return x + np.sin(alpha * x) ** 2 / alpha


MODEL = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 20, "qonnx.custom_op.general": 1, "acme": 1]>
    example (float[1, 4, 3] x) => (float[1, 4, 3] y)
    <float fine = {0.03125}, float coarse = {0.25}, float zero = {0}, float eight = {8}, float five = {5},
     float[3] alpha = {0.5, 1, 2}> {
        values = qonnx.custom_op.general.Quant <signed = 1, narrow = 0> (x, fine, zero, eight)
        bent = acme.Snake (values, alpha)
        y = qonnx.custom_op.general.Quant <signed = 1, narrow = 0> (bent, coarse, zero, five)
    }""")

if __name__ == "__main__":
    design = c4ml.compile(MODEL)
    print(design.simulate(np.linspace(-2, 2, 12).reshape(4, 3)))
    print("passed:", design.verify().passed)
