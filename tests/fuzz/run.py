"""Compile many random graphs, and hold each to a float64 reference. Exits 1 if any fails, or 2 % are refused."""

import argparse
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import onnx
from generator import random_graph
from outcomes import Outcome, outcome_of
from showing import show

MOST_REFUSED = 0.02


class OutOfTime(BaseException):
    """No `except Exception` in the compiler stops this."""


def interrupt(*_):
    raise OutOfTime


def timed_outcome(seed, seconds, check):
    graph, start = random_graph(seed), time.perf_counter()
    signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(seconds)
    try:
        outcome = outcome_of(graph, check)[0]
    except OutOfTime:
        outcome = Outcome("timeout", f"no result in {seconds} s")
    signal.alarm(0)
    return seed, outcome, time.perf_counter() - start


def run(seeds, jobs, seconds, check):
    totals, times, failed, start = Counter(), {}, False, time.perf_counter()
    with ProcessPoolExecutor(jobs) as pool:
        for seed, outcome, taken in pool.map(partial(timed_outcome, seconds=seconds, check=check), seeds):
            totals[outcome.kind] += 1
            times[seed] = taken
            failed |= outcome.failed
            if outcome.kind != "ok":
                print(f"{seed} {outcome.kind}: {' '.join(outcome.message.split())[:240]}", flush=True)
    counts = ", ".join(f"{count} {kind}" for kind, count in totals.most_common())
    print(f"{len(seeds)} graphs in {time.perf_counter() - start:.0f} s: {counts}")
    print("slowest:", ", ".join(f"{seed} ({times[seed]:.1f} s)" for seed in sorted(times, key=times.get)[:-6:-1]))
    return failed or totals["refused"] >= MOST_REFUSED * len(seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="the first graph's; the others count up from it")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--time-limit", type=int, default=30, help="seconds for each graph")
    parser.add_argument("--no-check", action="store_true", help="skip build's own check, and leave all to the judge")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one graph, its blocks and its worst elements")
    parser.add_argument("--save", metavar="FILE.onnx", help="with --show, write that graph")
    options = parser.parse_args()
    if options.show is None:
        if options.save:
            parser.error("--save needs --show")
        seeds = range(options.seed, options.seed + options.graphs)
        return run(seeds, options.jobs, options.time_limit, not options.no_check)
    graph = random_graph(options.show)
    if options.save:
        onnx.save(graph.model(), options.save)
    return show(graph).failed


if __name__ == "__main__":
    sys.exit(int(main()))
