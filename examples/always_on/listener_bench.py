"""The cocotb bench of `listener`: a microphone on its I2S pins, and a terminal on its UART."""

import os
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, RisingEdge, Timer

CLOCK_PS = 2 * round(1e12 / 2_048_000 / 2)
BIT_NS = round(1e9 / 9600)
MICROPHONE_BITS = 16


async def microphone(dut: Any, samples: list[int]) -> None:
    """A word begins one period of sck after ws falls, with its top bit, and each bit as sck falls."""
    falls = FallingEdge(dut.mic_sck)
    for sample in samples:
        await FallingEdge(dut.mic_ws)
        await RisingEdge(dut.mic_sck)
        for bit in reversed(range(MICROPHONE_BITS)):
            await falls
            dut.mic_sd.value = sample >> bit & 1


async def terminal(dut: Any, received: list[tuple[float, int]]) -> None:
    while True:
        await FallingEdge(dut.uart_tx)
        began, bits = get_sim_time("sec"), []
        for wait in (BIT_NS // 2, *[BIT_NS] * 9):
            await Timer(wait, "ns")
            bits.append(int(dut.uart_tx.value))
        assert (bits[0], bits[-1]) == (0, 1), "a byte has no start or stop bit"
        received.append((began, sum(bit << place for place, bit in enumerate(bits[1:-1]))))


async def probe(dut: Any, scores: list[int]) -> None:
    """Every score that leaves the spotter."""
    while True:
        await RisingEdge(dut.score_valid)
        await FallingEdge(dut.clk)
        while dut.score_valid.value == 1:
            scores.append(dut.score.value.to_signed())
            await FallingEdge(dut.clk)


@cocotb.test()
async def listens(dut: Any) -> None:
    received, scores = list[tuple[float, int]](), list[int]()
    dut.button_n.value, dut.mic_sd.value = 1, 0
    Clock(dut.clk, CLOCK_PS, "ps", impl="gpi").start()
    await RisingEdge(dut.resetn)
    cocotb.start_soon(terminal(dut, received))
    cocotb.start_soon(probe(dut, scores))
    await microphone(dut, np.load(os.environ["LISTENER_SOUND"]).tolist())
    await Timer(10, "ms")
    assert dut.overrun.value == 0, "samples were lost"
    np.savez(os.environ["LISTENER_RESULTS"], received=np.reshape(received, (-1, 2)), scores=scores)
