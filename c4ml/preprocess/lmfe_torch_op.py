"""Log mel energies as a Brevitas layer, and as the op behind it."""

from c4ml.torch.chisel4ml_layers import lmfe_layer
from c4ml.torch.ops import lmfe

__all__ = ["lmfe", "lmfe_layer"]
