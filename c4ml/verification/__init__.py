"""`verify`: the Verilog against the lowered graph, and the lowered graph against the model."""
