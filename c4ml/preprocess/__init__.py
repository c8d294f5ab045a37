"""chisel4ml's PyTorch layers, where its scripts import them from."""
