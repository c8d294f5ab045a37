"""Hold a design's results to the contract, from one quantizer to the next."""

from dataclasses import dataclass

import numpy as np
import stimuli
from bounds import Bounded, bounded, rounded, stored
from tensors import Grid, Promise

SAMPLES = 192
MORE_SAMPLES = 2048  # for a second look at a share or a mean that is past its limit
DEVIATIONS = 4  # standard deviations that are left to chance
OFF_GRID = 0.02  # steps


@dataclass
class Fault:
    output: str
    message: str
    worst: list[str]
    by_chance: bool = False  # whether so few samples might show it of a right design


def draw_inputs(graph, count, seed=0):
    rng = np.random.default_rng(seed)
    return [stimuli.samples(rng, x.grid, x.codes, x.shape, count) for _, x in graph.inputs]


def steps_outside(got, due, step):
    """How far `got` lies outside the bounds, with its sign."""
    return np.nan_to_num((got - np.clip(got, due.low, due.high)) / step, nan=0, posinf=1e18, neginf=-1e18)


def weights_of(values):
    """The share that each distinct value has. Equal values round alike, so they count as one draw."""
    return np.unique(values.astype(np.float32), return_counts=True)[1] / values.size


def rounding_draws(values, unequal):
    """How many independent roundings these are worth. A common value that rounds right must not hide the others."""
    of_all = 1 / np.sum(weights_of(values) ** 2)
    of_unequal = 0.1 / np.sum((weights_of(values[unequal]) * unequal.mean()) ** 2) if unequal.any() else 0
    return max(of_all, of_unequal)


def breaches(errors, before, promise, leaps):
    """Each broken rule: its message, the elements that break it, and whether it may be chance."""
    if promise <= Promise.SCALED:
        if errors.any():
            yield "not exact", errors != 0, False
        return
    if (moved := before.surely_zero & (errors != 0)).any():
        yield "zero is not zero", moved, False
    far = abs(errors) > 1 + leaps
    if far.any() and promise == Promise.APPROXIMATE:
        yield "over one step", far, False
    if not errors.any():
        return
    random = stimuli.kinds_of(len(errors)) == "random"
    near = np.clip(errors[random], -1, 1)
    # One sample's elements may all follow from one rounding, so there are no more draws than samples.
    draws = min(rounding_draws(before.value[random], near != 0), len(near))
    shares = [
        ("share over one step", far, far.mean(), 0.005, 0.005 / min(len(weights_of(before.value)), len(far))),
        ("share unequal", errors != 0, abs(near).mean(), 0.1, 0.1 / draws),
        ("mean error", errors != 0, abs(near.mean()), 0.02, 0.1 / draws),
    ]
    for name, where, found, limit, variance in shares:
        if found > limit:
            yield f"{name} is {found:.3f}", where, found < limit + DEVIATIONS * np.sqrt(variance)


def faults_of(name, got, due, before, grid, promise):
    errors = steps_outside(got, due, grid.step)
    errors = np.where(abs(errors) < OFF_GRID, 0, np.sign(errors) * np.maximum(np.rint(abs(errors)), 1))
    leaps = 0 if grid.leap is None else abs(before.value - grid.leap) < grid.step / 4
    kinds = stimuli.kinds_of(len(got))
    for rule, where, by_chance in breaches(errors, before, promise, leaps):
        order = np.argsort(-abs(errors * where), axis=None, kind="stable")[: min(where.sum(), 6)]
        worst = [
            f"{kinds[at[0]]} sample {at[0]} at {list(map(int, at[1:]))}: {got[at]:.9g} for {due.value[at]:.9g}"
            f" (unrounded {before.value[at]:.9g}), {errors[at]:+.6g} steps"
            for at in zip(*np.unravel_index(order, got.shape), strict=True)
        ]
        message = f"{name} ({promise.name.lower()}): {rule}, {where.sum()} of {where.size}; {worst[0]}"
        yield Fault(name, message, worst, by_chance)


def nearest(values, grid):
    return np.rint((values - grid.origin) / grid.step) * grid.step + grid.origin + 0.0  # which makes -0 into 0


def quantized_faults(name, tensor, got, due, before):
    if np.any(abs(got - nearest(got, tensor.grid)) > OFF_GRID * tensor.grid.step):
        yield Fault(name, f"{name}: a value is not on the quantizer's grid", [])
    yield from faults_of(name, got, due, before, tensor.grid, tensor.sources[0].promise)


def unquantized_faults(name, tensor, got, due, port):
    """Rule 4. Only the port's scale and offset are taken from the manifest."""
    scale = abs(np.array(port["scale"], float))
    grid = Grid(np.where(scale == 0, max(tensor.reach, 1e-30) * 2.0**-16, scale), np.array(port["offset"], float))
    due = due.unknown(np.isinf(due.value))
    if tensor.accumulator:
        finest = Grid(np.minimum(grid.step, tensor.reach or 1.0) * 2.0**-8)
        yield from faults_of(name, got, due, due, finest, Promise.EXACT)
        return
    on_grid = Bounded(*(np.where(due.surely_zero, 0, nearest(side, grid)) for side in rounded(due)))
    yield from faults_of(name, got, on_grid, due, grid, max(tensor.promise, Promise.APPROXIMATE))


def faults_on(graph, design, count):
    inputs = draw_inputs(graph, count)
    results, ports = design.predict(*inputs), design.manifest["outputs"]
    results = results if isinstance(results, tuple) else (results,)
    given = {
        tensor: (name, np.reshape(got, (count, *tensor.shape)).astype(float), port)
        for (name, tensor), got, port in zip(graph.outputs.items(), results, ports, strict=True)
    }
    faults = []
    with np.errstate(all="ignore"):
        known = {x: stored(values) for (_, x), values in zip(graph.inputs, inputs, strict=True)}
        for tensor in graph.tensors:
            due = bounded(tensor, known)
            known[tensor] = rounded(due, exact=True) if tensor.grid else due
            if tensor not in given:
                continue
            name, got, port = given[tensor]
            if not np.isfinite(got).all():
                faults.append(Fault(name, f"{name}: a value is not finite", []))
            elif tensor.grid:
                faults += quantized_faults(name, tensor, got, due, known[tensor.sources[0]])
                known[tensor] = stored(nearest(got, tensor.grid))
            else:
                faults += unquantized_faults(name, tensor, got, due, port)
    return faults


def find_faults(graph, design):
    """Where `design.predict` breaks the contract. An empty list if nowhere."""
    faults = faults_on(graph, design, SAMPLES)
    if faults and all(fault.by_chance for fault in faults):
        faults = faults_on(graph, design, MORE_SAMPLES)
    return [fault for fault in faults if not fault.by_chance]
