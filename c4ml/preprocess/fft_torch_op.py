"""The FFT as a Brevitas layer, and as the op behind it."""

from c4ml.torch.chisel4ml_layers import FFTreal_layer
from c4ml.torch.ops import fft_real as FFTreal

__all__ = ["FFTreal", "FFTreal_layer"]
