"""Adders and seconds for random constant matrices on signed 8-bit inputs."""

import time

import numpy as np

from c4ml.arith.ranges import Range
from c4ml.arith.sharing import count_digits, shared_adders


def main() -> None:
    for size, bits in ((16, 8), (32, 4), (64, 4)):
        weights = np.random.default_rng(0).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (size, size))
        began = time.perf_counter()
        graph = shared_adders(weights, [Range(-128, 127)] * size)
        seconds, unshared = time.perf_counter() - began, count_digits(weights).sum() - size
        print(f"{size} x {size}, {bits} bits: {graph.adders} adders ({unshared} unshared) in {seconds:.2f} s")


if __name__ == "__main__":
    main()
