"""Layers to train with, and the way from PyTorch to QONNX. This is the only part of c4ml that imports PyTorch."""

from importlib.util import find_spec

if _absent := [package for package in ("torch", "brevitas") if not find_spec(package)]:
    raise ModuleNotFoundError(
        f"c4ml.torch needs {_absent[0]}. To get it: pip install torch brevitas onnxoptimizer onnxscript",
        name=_absent[0],
    )

from c4ml.torch.exporting import export
from c4ml.torch.layers import FFT, ISTFT, LMFE, FFTReal, LogMelSpectrogram, mel_filter_banks
from c4ml.torch.linking import link

__all__ = ["FFT", "ISTFT", "LMFE", "FFTReal", "LogMelSpectrogram", "export", "link", "mel_filter_banks"]
