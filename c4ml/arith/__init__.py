"""Pure numerics: nothing here knows about graphs or Verilog."""
