"""The cocotb tests of a c4ml design. They run in the design's folder; `run.py` starts them."""

from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import FallingEdge, First, RisingEdge, Timer
from harness import INTERVAL, LATENCY, MANIFEST, PERIOD_NS, SETTINGS, VECTORS, WEIGHTS, cycle, running

SAMPLES = len(VECTORS[MANIFEST["inputs"][0]["port"]])
WARMUP = MANIFEST.get("warmup", 0)
FEWEST_STALLED = 3 if "states" in MANIFEST else 2  # half as many follow a reset, and a state shows only in the second
STALLED_SAMPLES = min(SAMPLES, max(FEWEST_STALLED, 4000 // INTERVAL) + min(WARMUP, 100_000 // INTERVAL))
PATIENCE = 100 * (LATENCY + INTERVAL) + 100_000  # clocks in which any design fills up


def sample_rate_test(test: Any) -> Any:
    """Register a test only if the design was built for a sample rate."""
    return cocotb.test()(test) if "sample_rate" in MANIFEST else None


def weights_test(test: Any) -> Any:
    """Register a test only if the design is reloadable."""
    return cocotb.test()(test) if WEIGHTS else None


@cocotb.test()
async def full_speed(dut: Any) -> None:
    """Send every sample back to back, and compare the latency and the interval with the manifest's."""
    async with running(dut, "full_speed") as bench:
        bench.send(range(SAMPLES))
        for _ in range(LATENCY + 8):
            await RisingEdge(dut.aclk)
            if any(port.bus.tvalid.value == 1 and port.bus.tready.value == 1 for port in bench.sources):
                break
        first_beat = cycle()
        await bench.expect(SAMPLES, slowdown=2)
        if not bench.faults:
            ends = np.max(list(bench.ends.values()), axis=0)
            bench.timing["latency"] = int(ends[0]) - first_beat
            if SAMPLES > 2:
                bench.timing["interval"] = float(ends[-1] - ends[1]) / (SAMPLES - 2)
        for name, promised, share, cycles in (("latency", LATENCY, 0.1, 4), ("interval", INTERVAL, 0.03, 0.5)):
            measured = bench.timing.get(name, promised)
            if SETTINGS["check_timing"] and abs(measured - promised) > share * measured + cycles:
                bench.faults.append(f"the {name} is {measured:g} cycles, and the manifest says {promised}")


@cocotb.test()
async def stalls(dut: Any) -> None:
    """Pause both sides at random, which must not change the results."""
    async with running(dut, "stalls") as bench:
        bench.stall("stalls")
        bench.send(range(STALLED_SAMPLES))
        await bench.expect(STALLED_SAMPLES, slowdown=16)


@cocotb.test()
async def reset_in_mid_stream(dut: Any) -> None:
    """Reset with an inference under way, half out, and jammed at the outputs. Nothing of it may remain."""
    async with running(dut, "reset_in_mid_stream") as bench:
        others = range(SAMPLES)[::-1][:4]
        bench.send(others)
        await bench.wait(LATENCY * 2 // 3 + 3)
        await bench.reset()

        bench.send(others)
        await First(Timer((2 * LATENCY + 8) * PERIOD_NS, "ns"), *(RisingEdge(port.bus.tvalid) for port in bench.sinks))
        await bench.wait(1)
        await bench.reset()

        for port in bench.sinks:
            port.driver.pause = True
        bench.send(others)
        await bench.wait(LATENCY * 9 // 8 + INTERVAL // 3 + 9)
        if not any(port.bus.tvalid.value == 1 for port in bench.sinks):
            bench.faults.append("no tvalid rose while tready was low")
        await bench.reset()

        bench.stall("reset")
        bench.send(range(samples := (STALLED_SAMPLES + 1) // 2))
        await bench.expect(samples, slowdown=16)


@sample_rate_test
async def steady_source(dut: Any) -> None:
    """Send evenly spaced samples, which must never see tready low. A very long period is shortened."""
    async with running(dut, "steady_source") as bench:
        real, tested = (
            MANIFEST["samples"] * MANIFEST["clock"] / MANIFEST["sample_rate"],
            MANIFEST["tested_period_cycles"],
        )
        period, samples = real if real < 1.02 * tested + 2 else tested, min(SAMPLES, max(6, 1_000_000 // tested))
        await bench.wait(2)  # until the sources' own drivers are idle
        bench.listen()
        senders = [cocotb.start_soon(bench.send_steadily(port, samples, period)) for port in bench.sources]
        last_beat = max([await sender for sender in senders])
        await bench.expect(samples, slowdown=2)
        if dut.overrun.value != 0 and not bench.faults:
            bench.faults.append("overrun is high, and no beat was lost")
        if SETTINGS["check_timing"] and period == real and not bench.faults:
            measured = max(ends[0] for ends in bench.ends.values()) - last_beat
            if measured > 1.1 * (promised := MANIFEST["latency_us"] * MANIFEST["clock"] / 1e6) + 4:
                bench.faults.append(f"a result comes {measured} cycles after its last sample, not {promised:.0f}")


@sample_rate_test
async def overrun(dut: Any) -> None:
    """Block the outputs. `overrun` must rise at the first beat that is not taken, and stay high until a reset."""
    async with running(dut, "overrun") as bench:
        for port in bench.sinks:
            port.driver.pause = True
        await bench.wait(2)
        for port in bench.sources:
            port.bus.tvalid.value, port.bus.tdata.value = 1, 0
        await First(*(FallingEdge(port.bus.tready) for port in bench.sources), Timer(PATIENCE * PERIOD_NS, "ns"))
        await RisingEdge(dut.aclk)
        seen = [dut.overrun.value]
        for port in bench.sources:
            port.bus.tvalid.value = 0
        for port in bench.sinks:
            port.driver.pause = False
        await bench.wait(min(LATENCY, 2000) + 8)
        seen.append(dut.overrun.value)
        await bench.reset()
        await bench.wait(1)
        if (levels := [str(level) for level in (*seen, dut.overrun.value)]) != ["0", "1", "0"]:
            bench.faults.append(f"overrun was {', '.join(levels)} before a loss, after it and after a reset")


@weights_test
async def reload(dut: Any) -> None:
    """Load the inverse of every byte, and then the right file with pauses and no reset. Only the second may count."""
    async with running(dut, "reload") as bench:
        await bench.load(bytes(255 - byte for byte in WEIGHTS))
        bench.check_status("after other weights", loaded=1, error=0)
        await bench.load(WEIGHTS, pause_seed=f"{SETTINGS['seed']} reload")
        bench.send(range(samples := min(SAMPLES, FEWEST_STALLED)))
        await bench.expect(samples, slowdown=2)


@weights_test
async def wrong_length(dut: Any) -> None:
    """Send a file that a reset cuts, a short one and a long one. The inputs must wait until a whole one has come."""
    async with running(dut, "wrong_length") as bench:
        await bench.load(WEIGHTS[:3], ends=False)
        await bench.reset()
        bench.send(range(1))
        await bench.wait(4)
        bench.check_status("after a file that a reset cut", loaded=0, error=0)
        for name, content in (("short", WEIGHTS[:-1]), ("long", WEIGHTS + bytes(1))):
            await bench.load(content)
            bench.check_status(f"after a {name} file", loaded=0, error=1)
        await bench.load(WEIGHTS)
        bench.check_status("after a whole file that follows a long one", loaded=1, error=0)
        await bench.expect(1, slowdown=2)
