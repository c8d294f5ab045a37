"""Hardware of your own, from a NumPy reference and a template: the running sum of each row.

    c4ml build model.onnx -o design --plugin examples/plugins/block.py

Run this file to try it on a model of two nodes.
"""

from typing import Any

import numpy as np
import onnx.parser

import c4ml
from c4ml import plugins

VERILOG = """
{{ pipeline(1) }}
  assign in_ready = load[0];
  wire take = in_valid && in_ready;
{{ counter("place", x.row, "take") }}

  reg row_begins;
  always @(posedge clk) row_begins <= !resetn || (take ? place_last : row_begins);

  reg [{{ out.bits - 1 }}:0] total;
  always @(posedge clk)
    if (take) total <= (row_begins ? {{ out.bits }}'d0 : total) + {{ x.lane("in_data", bits=out.bits) }};
  assign out_data = total;
"""


def limits(x: Any) -> tuple[int, int]:
    return min(x.low, x.low * x.row), max(x.high, x.high * x.row)


@plugins.block("acme::RunningSum", template=VERILOG, latency=1, limits=limits, degree=1)
def running_sum(x: Any) -> Any:
    return np.cumsum(x, axis=-1)


MODEL = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 20, "qonnx.custom_op.general": 1, "acme": 1]>
    example (float[1, 2, 6] x) => (float[1, 2, 6] y) <float scale = {0.5}, float zero = {0}, float bits = {6}> {
        samples = qonnx.custom_op.general.Quant <signed = 1, narrow = 0> (x, scale, zero, bits)
        y = acme.RunningSum (samples)
    }""")

if __name__ == "__main__":
    design = c4ml.compile(MODEL)
    print(design.simulate(np.full((2, 6), 1.5)))
    print("passed:", design.verify().passed)
