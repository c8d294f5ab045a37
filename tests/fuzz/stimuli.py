"""Samples on the inputs' grids."""

import numpy as np

# Of every 32 samples. The inputs of a graph are of the same kind in each, but for the mixed ones.
KINDS = ["random"] * 16 + ["quiet"] * 6 + ["sparse"] * 3 + ["full-scale"] * 3 + ["mixed"] * 3 + ["silent"]


def kinds_of(count):
    return np.resize(KINDS, count)


def samples(rng, grid, codes, shape, count):
    (low, high), size = codes, (count, *shape)

    def for_each(values):
        return values.reshape(count, *[1] * len(shape))

    silent = np.clip(np.rint(-grid.origin / grid.step), low, high)
    random = rng.integers(low, high + 1, size)
    loudness = for_each((high - low + 1.0) ** rng.uniform(-1, -0.2, count))
    by_kind = {
        "random": random,
        "quiet": np.rint(silent + (random - silent) * loudness),
        "sparse": np.where(rng.random(size) < 0.2, random, silent),
        "full-scale": np.where(rng.random(size) < for_each(rng.choice([0, 0.5, 0.5, 1], count)), low, high),
        "silent": np.full(size, silent),
    }
    kinds = kinds_of(count)
    kinds = for_each(np.where(kinds == "mixed", rng.choice(list(by_kind), count), kinds))
    return np.select([kinds == kind for kind in by_kind], list(by_kind.values())) * grid.step + grid.origin
