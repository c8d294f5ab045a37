"""Time and memory to build a VGG-like network of 1.5 million weights on 32 x 32 x 3, and then to verify it."""

import resource
import subprocess
import sys
import tempfile
import time
from math import prod

import onnx
from models import vgg


def timed(folder: str, *arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "c4ml", *arguments], cwd=folder, check=True)
    return time.perf_counter() - began


def main() -> None:
    model = vgg(32, [64, 128, 256], hidden=96)
    weights = sum(prod(tensor.dims) for tensor in model.graph.initializer if len(tensor.dims) > 1)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/vgg.onnx")
        seconds = timed(folder, "build", "vgg.onnx", "-o", "design")
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{weights} weights built in {seconds:.1f} s and {peak:.0f} MB", flush=True)
        print(f"verified in {timed(folder, 'verify', 'design'):.0f} s")


if __name__ == "__main__":
    main()
