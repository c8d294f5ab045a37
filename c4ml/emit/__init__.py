"""A scheduled graph as files: Verilog, the manifest and the README."""
