"""The stage between a real FFT of N points and the complex one of N / 2, whose samples are pairs of real ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array, ceil_div
from c4ml.arith.sequence import Sequence, fit_sequence
from c4ml.arith.twiddles import Rotator, rotated_size
from c4ml.blocks.base import Block
from c4ml.blocks.cost import Memory
from c4ml.blocks.fft_stages import advance_delay
from c4ml.blocks.pipeline import Pipeline
from c4ml.blocks.plan import Plan, Ram
from c4ml.blocks.rotation import Rotation, rotations
from c4ml.blocks.stream import Layout, Timing
from c4ml.targets import Target

_REGISTERS = 20  # that `advance` reaches, roughly, each as wide as the codes of one clock


def untangle_twiddles(points: int, inverse: bool) -> tuple[Array, int]:
    """The exponents and the span of -j W**k, or of its conjugate."""
    finer = 1 if points % 4 == 0 else 2
    return (np.arange(points // 2) * finer + points * finer // 4) * (-1 if inverse else 1), points * finer


@dataclass(frozen=True, eq=False, kw_only=True)
class Untangle(Block):
    """Converts between the spectrum of N real samples and that of their N/2 pairs.

    With a = x[k] and b = conj(x[N/2 - k]), y[k] = (a + b) - j W**k (a - b), which is twice the bin. Forwards it takes
    N/2 bins and gives N/2 + 1. The inverse takes N/2 + 1 and gives N/2.
    """

    template: ClassVar[str] = "untangle"
    stops_ready = True

    bins: Array  # the bin at each place of a frame's input; in order, if a beat holds more than one
    inverse: bool
    magnitude: float  # the most that an input bin can be
    fraction: int
    shift: int
    lanes: int = 1

    @property
    def half(self) -> int:
        return len(self.bins) - self.inverse

    @property
    def frames(self) -> int:
        return self.takes[0].size // (2 * len(self.bins))

    @property
    def slices(self) -> int:
        return self.frames

    @property
    def gain(self) -> int:
        """The bits by which the codes move up, beside the doubling."""
        return self.fraction - self.shift

    @property
    def largest_bin(self) -> float:
        """The most that a result can be.

        The squares of a + b and a - b add up to at most four times the square of `magnitude`.
        """
        rotated = rotated_size(np.array(np.sqrt(2) * self.magnitude), self.fraction, self.shift)
        return 2 * float(rotated)

    @property
    def sum_bits(self) -> int:
        return self.takes[0].codes.signed_bits + 1

    @cached_property
    def rotator(self) -> Rotator:
        exponents, span = untangle_twiddles(2 * self.half, self.inverse)
        return Rotator(exponents, span, 0, self.fraction, self.shift, self.sum_bits, self.sum_bits, self.gives.bits)

    @cached_property
    def rotations(self) -> dict[str, Rotation]:
        plain = rotations(self.rotator, self.lanes, 3, self.budget, self.in_dsps)
        return {name: replace(rotation, adds=True) for name, rotation in plain.items()}

    def evaluate(self, *inputs: Array) -> Array:
        x = np.moveaxis(inputs[0].reshape(-1, len(self.bins), 2), -1, 0)[..., np.argsort(self.bins)]
        if self.inverse:
            x[1, :, [0, -1]] = 0
        own, mirrored = x[..., : self.half], x[..., (self.half - np.arange(self.half)) % len(self.bins)]
        mirrored[1] *= -1
        y = self.rotator.apply(own - mirrored, own + mirrored)
        if not self.inverse:
            last = 2 * (own[0, :, :1] - own[1, :, :1]) << self.gain
            y = np.concatenate([y, np.stack([last, 0 * last])], axis=-1)
        return np.moveaxis(y, 0, -1).reshape(len(inputs[0]), -1)

    @property
    def formula(self) -> str:
        real, packed = f"the spectrum of {2 * self.half} real samples", f"that of their {self.half} pairs"
        return f"y = {packed if self.inverse else real}, from {real if self.inverse else packed}"

    @property
    def folding(self) -> str:
        return f"points={2 * self.half} lanes={self.lanes}"

    @property
    def in_layouts(self) -> tuple[Layout, ...]:
        return (Layout.of(2 * len(self.bins), max(self.lanes, 1 + self.inverse)),)

    @property
    def out_layout(self) -> Layout:
        """The result's layout. Forwards, a beat holds two clocks' codes, which leaves a clock for the last bin."""
        return Layout.of(self.gives.size // self.frames, self.lanes * (2 - self.inverse))

    @property
    def words(self) -> int:
        return ceil_div(len(self.bins), max(self.lanes // 2, 1))

    @property
    def write_addresses(self) -> Sequence:
        return fit_sequence(self.bins if self.lanes <= 2 else np.arange(self.words))

    @property
    def reads(self) -> int:
        return 2 * self.half // self.lanes

    @property
    def last_bin_handovers(self) -> list[int]:
        """The clocks after a frame's first read at which its last bin moves on to another register.

        A register holds it for one frame at most, and a short frame is over before its first result.
        """
        made, due = self.plan.stages.end("sums") + (self.lanes == 1), self.plan.stages.end("rotation")
        return [*range(made, due, self.reads), due]

    @property
    def cycles(self) -> int:
        return self.frames * max(self.reads, self.in_layouts[0].beats(2 * len(self.bins)))

    def timing(self) -> Timing:
        steps, beats = self.cycles // self.frames, self.in_layouts[0].beats(2 * len(self.bins))
        gives, depth = np.arange(self.reads), self.plan.stages.depth
        if not self.inverse:
            gives = np.append(gives[::2], gives[-1])
        frame = Timing(steps, (np.zeros(beats, int),), (np.full(beats, -steps),), gives, depth, holds=1, lead=1)
        return frame.repeated(self.frames)

    @property
    def _memory(self) -> Ram:
        bits, lanes, read_ports = self.takes[0].bits, self.lanes, 1 if self.lanes == 1 else 2
        side_by_side = Memory(2 * self.words, max(lanes, 2) * bits, writable=True, copies=read_ports)
        memory = Ram(2 * self.words, 2 * bits, max(lanes // 2, 1), read_ports, priced_as=side_by_side)
        return memory.timed_for(self.budget)

    @property
    def _registers(self) -> int:
        return _REGISTERS * self.lanes * self.gives.bits

    @property
    def has_spare(self) -> bool:
        """Whether a spare register at its output lets the whole pipeline stop a clock later than its consumer."""
        return bool(self.budget and not self.budget.fits(advance_delay(self.budget.target, self._registers)))

    def _delays(self, target: Target) -> dict[str, float]:
        delays = target.delays
        return {
            # A block RAM has a fixed site, and the wire to it takes as long as another LUT.
            "input": delays.lut * (2 if self._memory.price.rams(target) else 1),
            "buffer": self._memory.read_delay(target),
            "operands": delays.lut,
            "sums": delays.lut + delays.spread(2 * self.sum_bits) + delays.adder(self.sum_bits),
            "address": delays.lut + delays.adder(self.words.bit_length()),
            "advance": 2 * delays.lut if self.has_spare else advance_delay(target, self._registers),
        }

    def make_plan(self) -> Plan:
        bits, lanes, serial, memory = self.takes[0].bits, self.lanes, self.lanes == 1, self._memory
        parts = {name: rotation.plan for name, rotation in self.rotations.items()}
        buffers = memory.in_primitive
        if budget := self.budget:
            delays = self._delays(budget.target)
            buffers |= not budget.fits(delays["buffer"] + delays["operands"])
        rotation, gathers = parts["sample0"].stages.depth, not self.inverse
        luts = bits * (2 * lanes + 2 * serial + 2 * gathers) + 5 * self.words.bit_length() + 20
        return Plan(
            Pipeline(read=1 + serial, buffer=buffers, operands=1, sums=1, rotation=rotation, gather=gathers, result=1),
            luts=luts + self.has_spare * self.out_width,
            memories={"words": memory},
            parts=parts,
            delays=self._delays,
        )
