"""What the tests in `bench.py` share: the design's files, and a `Bench` that drives its ports and judges its results.

The vectors hold [samples, codes] for each port, in the order in which the codes travel.
"""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import RisingEdge, Timer
from streams import StreamPort, check_handshake, pauses, record_stream, sink, source

MANIFEST = json.loads(Path("manifest.json").read_bytes())
SETTINGS = json.loads(os.environ["C4ML_BENCH"])
VECTORS = dict(np.load(SETTINGS["vectors"]))
WEIGHTS = Path(MANIFEST["weights"]).read_bytes() if "weights" in MANIFEST else b""
LATENCY, INTERVAL = MANIFEST["latency_cycles"], MANIFEST["interval_cycles"]
LONGEST_BURST = min(max(INTERVAL // 2, 8), 600)  # clocks for which a port keeps one pattern of pauses
IS_SLOW = INTERVAL > 5000  # and so its ports are idle for most of the time
PERIOD_NS = 10


def cycle() -> int:
    return int(get_sim_time("ns")) // PERIOD_NS


class Bench:
    """Drives a design's ports, and collects its results and its faults."""

    def __init__(self, dut: Any) -> None:
        self.dut = dut
        self.faults: list[str] = []
        self.received: dict[str, list[list[int]]] = {}
        self.ends: dict[str, list[int]] = {}
        self.timing: dict[str, float] = {}
        self.watched: dict[str, list[str]] = {name: [] for name in SETTINGS["watch"]}
        self.sources: list[StreamPort] = []
        self.sinks: list[StreamPort] = []

    async def start(self) -> None:
        """Start the clock, the drivers and the monitors, reset the design, and see that it has its weights."""
        dut = self.dut
        if WEIGHTS:
            dut.w_axis_tvalid.value = 0
        dut.aresetn.value = 0
        Clock(dut.aclk, PERIOD_NS, "ns", impl="gpi").start()
        await self.wait(4)
        # The drivers read the handshake from their first clock, when it has to be known.
        self.sources = [source(dut, entry, IS_SLOW) for entry in MANIFEST["inputs"]]
        self.sinks = [sink(dut, entry, IS_SLOW) for entry in MANIFEST["outputs"]]
        for port in self.sinks:
            cocotb.start_soon(check_handshake(dut, port, self.faults))
        for name, beats in self.watched.items():
            cocotb.start_soon(record_stream(dut, name, beats))
        await self.reset()
        if WEIGHTS and dut.weights_loaded.value != 1:  # they stay from one test to the next
            await self.load(WEIGHTS)
            self.check_status("after the weights file", loaded=1, error=0)

    async def load(self, content: bytes, ends: bool = True, pause_seed: str = "") -> None:
        """Send bytes to `w_axis`, with `tlast` on the last if the file `ends` there, and with pauses if seeded."""
        dut, edge = self.dut, RisingEdge(self.dut.aclk)
        pausing = pauses(pause_seed, 8) if pause_seed else repeat(False)
        for count, byte in enumerate(content, 1):
            while next(pausing):
                dut.w_axis_tvalid.value, dut.w_axis_tdata.value, dut.w_axis_tlast.value = 0, 255 - byte, 1
                await edge
            dut.w_axis_tvalid.value, dut.w_axis_tdata.value = 1, byte
            dut.w_axis_tlast.value = ends and count == len(content)
            await edge
            if dut.w_axis_tready.value != 1:
                self.faults.append(f"w_axis_tready was low at byte {count} of the weights")
                break
        dut.w_axis_tvalid.value = 0
        await self.wait(4)

    def check_status(self, when: str, loaded: int, error: int) -> None:
        """Record a fault unless the loader's two outputs have these levels. Without weights, inputs must wait."""
        levels = f"{self.dut.weights_loaded.value} and {self.dut.weights_error.value}"
        if levels != f"{loaded} and {error}":
            self.faults.append(f"weights_loaded and weights_error are {levels} {when}, not {loaded} and {error}")
        if not loaded and any(port.bus.tready.value != 0 for port in self.sources):
            self.faults.append(f"an input does not wait {when}")

    async def wait(self, cycles: int) -> None:
        if cycles > 1:
            await Timer((cycles - 0.5) * PERIOD_NS, "ns")
        await RisingEdge(self.dut.aclk)

    async def reset(self) -> None:
        self.dut.aresetn.value = 0
        await self.wait(4)
        for port in (*self.sources, *self.sinks):
            port.driver.clear()
        self.dut.aresetn.value = 1

    def stall(self, label: str) -> None:
        """Make every port pause at random from now on."""
        for port in (*self.sources, *self.sinks):
            port.driver.set_pause_generator(pauses(f"{SETTINGS['seed']} {label} {port.name}", LONGEST_BURST))

    def send(self, samples: range) -> None:
        """Queue these samples at every input."""
        for port in self.sources:
            for sample in samples:
                port.driver.send_nowait(port.words(VECTORS[port.name][sample]))

    async def send_steadily(self, port: StreamPort, samples: int, period: float) -> int:
        """Offer each beat for one clock, whatever tready says. Return the clock of the first inference's last beat."""
        instants, began, end = MANIFEST["samples"], cycle(), 0
        words = [word for sample in range(samples) for word in port.words(VECTORS[port.name][sample])]
        for beat, word in enumerate(words):
            if (idle := began + int(beat * instants // port.beats * period / instants) - cycle()) > 0:
                port.bus.tvalid.value = 0
                await self.wait(idle)
            port.bus.tvalid.value, port.bus.tdata.value = 1, word
            await RisingEdge(self.dut.aclk)
            if port.bus.tready.value != 1:
                self.faults.append(f"{port.name}_tready was low at beat {beat} of a steady source")
            end = cycle() if beat < port.beats else end
        port.bus.tvalid.value = 0
        return end

    async def _collect(self, port: StreamPort) -> None:
        while True:
            frame = await port.driver.recv()
            self.received[port.name].append(list(frame.tdata))
            self.ends[port.name].append(cycle())

    def listen(self) -> None:
        """Start to collect the results at every output."""
        for port in self.sinks:
            if port.name not in self.received:
                self.received[port.name], self.ends[port.name] = [], []
                cocotb.start_soon(self._collect(port))

    async def expect(self, samples: int, slowdown: int) -> None:
        """Wait for the results, and then long enough to see any that should not come."""
        self.listen()
        patience, began = slowdown * (LATENCY + INTERVAL + 8 * LONGEST_BURST), cycle()
        while late := [port for port in self.sinks if len(self.received[port.name]) < samples]:
            if cycle() - max([began, *(ends[-1] for ends in self.ends.values() if ends)]) > patience:
                self.faults.append(
                    f"the design hangs: {late[0].name} gave {len(self.ends[late[0].name])} of {samples} results"
                )
                break
            await self.wait(max(min(INTERVAL, 256), INTERVAL // 64) + 8)
        await self.wait(min(LATENCY, 2000) + 20)
        for port in self.sinks:
            self._compare(port, samples)

    def _compare(self, port: StreamPort, samples: int) -> None:
        """Record a fault for each wrong or surplus result of a port."""
        frames = self.received[port.name]
        for sample, frame in enumerate(frames[:samples]):
            if len(frame) != port.beats:
                self.faults.append(f"{port.name}_tlast came after {len(frame)} beats instead of {port.beats}")
            elif frame != (expected := port.words(VECTORS[port.name][sample])):
                beat = next(beat for beat in range(port.beats) if frame[beat] != expected[beat])
                self.faults.append(
                    f"{port.name} gave {frame[beat]:#x} for {expected[beat]:#x} in beat {beat} of sample {sample}"
                )
        if len(frames) > samples or (len(frames) == samples and port.driver.active):
            self.faults.append(f"{port.name} gave more than the {samples} results that were due")


@asynccontextmanager
async def running(dut: Any, test: str) -> AsyncIterator[Bench]:
    """Give a started bench, and afterwards write its report and fail the test if it found a fault."""
    bench = Bench(dut)
    try:
        await bench.start()
        yield bench
    finally:
        received = {name: len(frames) for name, frames in bench.received.items()}
        report = {"faults": bench.faults[:8], "received": received, "watched": bench.watched, **bench.timing}
        Path(SETTINGS["reports"], f"{test}.json").write_text(json.dumps(report))
    assert not bench.faults, bench.faults[0]
