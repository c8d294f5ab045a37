"""Read and write WAV files piece by piece, since a recording may be hours long. SciPy only reads them whole."""

import struct
import wave
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.errors import C4mlError

SIGNATURES = (b"RIFF", b"RIFX", b"RF64")
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_UNKNOWN_SIZE = 0xFFFFFFFF  # from a recorder that wrote to a pipe, or in an RF64 file


def _chunks(file: IO[bytes], order: str) -> Iterator[tuple[bytes, int]]:
    """Each chunk's name and size, with the file at its content."""
    while len(head := file.read(8)) == 8:
        name, size = struct.unpack(f"{order}4sI", head)
        start = file.tell()
        yield name, size
        file.seek(start + size + size % 2)


@dataclass(frozen=True)
class Wav:
    path: Path
    rate: int
    channels: int
    length: int  # samples of each channel
    is_cut_short: bool
    start: int
    width: int  # bytes
    is_float: bool
    order: str

    @classmethod
    def open(cls, path: Path) -> Self:
        """A file that is damaged raises ValueError or struct.error."""
        with path.open("rb") as file:
            head, form, long_size = file.read(12), b"", None
            order = ">" if head.startswith(b"RIFX") else "<"
            for name, size in _chunks(file, order) if head.endswith(b"WAVE") else ():
                if name == b"fmt ":
                    form = file.read(min(size, 40))
                elif name == b"ds64":
                    long_size = struct.unpack("<8xQ", file.read(16))[0]
                elif name == b"data":
                    start = file.tell()
                    break
            else:
                raise ValueError("it has no WAVE data")
        kind, channels, rate, _, frame = struct.unpack_from(f"{order}HHIIH", form)
        kind = struct.unpack_from(f"{order}I", form, 24)[0] if kind == _EXTENSIBLE else kind
        width, rest = divmod(frame, channels or frame + 1)
        if rest or not rate or width not in {_PCM: range(1, 9), _FLOAT: (4, 8)}.get(kind, ()):
            raise ValueError(f"its format is {kind}, with {channels} channels in {frame} bytes, at {rate} Hz")
        present = path.stat().st_size - start
        size = (long_size or present) if size == _UNKNOWN_SIZE else size
        if not (length := min(size, present) // frame):
            raise C4mlError("it holds no sound. Record it again.")
        return cls(path, rate, channels, length, size > present, start, width, kind == _FLOAT, order)

    def _levels(self, raw: bytes) -> Array:
        if self.is_float:
            return np.frombuffer(raw, f"{self.order}f{self.width}").astype(float)
        if self.width == 1:
            return np.frombuffer(raw, np.uint8) / 128 - 1
        digits = np.frombuffer(raw, np.uint8).reshape(-1, self.width)[:, :: -1 if self.order == ">" else 1]
        return np.pad(digits, [(0, 0), (8 - self.width, 0)]).copy(order="C").view("<i8") / 2.0**63

    def pieces(self, length: int) -> Iterator[Array]:
        """[length, channels] at a time, with full scale at 1. The last may be shorter."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            for done in range(0, self.length, length):
                raw = file.read(min(length, self.length - done) * self.channels * self.width)
                yield self._levels(raw).reshape(-1, self.channels)


def write_wav(file: IO[bytes], pieces: Iterable[Array], rate: int, channels: int, width: int) -> int:
    """Gives the number of values that were beyond full scale."""
    clipped, half = 0, 2 ** (8 * width - 1)
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, width, rate, 0, "NONE", ""))
        for levels in pieces:
            clipped += int(np.sum(np.abs(levels) > 1))
            writer.writeframes(np.clip(np.round(levels * half), -half, half - 1).astype(f"i{width}").tobytes())
    return clipped
