"""An op written with ops that c4ml knows: the pre-emphasis filter that often comes ahead of a spectrum.

    c4ml build model.onnx -o design --plugin examples/plugins/decomposition.py

Run this file to try it on a model of two nodes.
"""

from typing import Any

import numpy as np
import onnx.parser

import c4ml
from c4ml import plugins


@plugins.decomposition("acme::PreEmphasis")
def pre_emphasis(op: Any, x: Any, alpha: float = 0.96875) -> Any:
    """y[n] = x[n] - alpha * x[n - 1], along the last axis."""
    previous = op.Pad(x[..., :-1], pads=[0] * (x.ndim - 1) + [1] + [0] * x.ndim)
    return x - alpha * previous


MODEL = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 20, "qonnx.custom_op.general": 1, "acme": 1]>
    example (float[1, 16] x) => (float[1, 16] y) <float scale = {1}, float zero = {0}, float bits = {8}> {
        samples = qonnx.custom_op.general.Quant <signed = 1, narrow = 0> (x, scale, zero, bits)
        y = acme.PreEmphasis <alpha = 0.75> (samples)
    }""")

if __name__ == "__main__":
    design = c4ml.compile(MODEL)
    print(design.simulate(np.full(16, 100)))
    print("passed:", design.verify().passed)
