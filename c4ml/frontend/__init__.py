"""From a user's ONNX model to a graph of primitives. Importing a decomposition's module registers it."""

from c4ml.frontend import arithmetic, finn, istft, linear, log_mel, movement, pooling, quantizers, spectral

__all__ = ["arithmetic", "finn", "istft", "linear", "log_mel", "movement", "pooling", "quantizers", "spectral"]
