"""Bit-exact pieces of Verilog expressions, for the templates. Every width is explicit."""

import re

import numpy as np

from c4ml.arith.arrays import Array, ceil_div
from c4ml.arith.ranges import Range


def literal(value: int, bits: int, signed: bool = False) -> str:
    value = int(value)
    if bits == 1 and not signed:
        return f"1'b{value & 1}"
    if -(1 << bits - 1) <= value < 0:
        return f"-{bits}'{'s' * signed}d{-value}"
    return f"{bits}'{'s' * signed}d{value & (1 << bits) - 1}"


def extract(signal: str, codes: Range, bits: int, start: int = 0, base: int | None = None) -> str:
    """`bits` bits of a value from bit `start`: zeros below it, and its sign above. `base` is its place on a bus."""
    stop, offset = start + bits, base or 0
    low, high = max(start, 0), min(stop, codes.bits)
    parts = []
    if (above := min(stop - codes.bits, bits)) > 0:
        sign = f"{signal}[{offset + codes.bits - 1}]"
        parts.append((sign if above == 1 else f"{{{above}{{{sign}}}}}") if codes.signed else literal(0, above))
    if low < high:
        whole = base is None and high - low == codes.bits
        parts.append(signal if whole else f"{signal}[{offset + high - 1}:{offset + low}]")
    if start < 0:
        parts.append(literal(0, min(-start, bits)))
    return parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"


def extend_lanes(bus: str, codes: Range, lanes: int, bits: int) -> str:
    if bits == codes.bits:
        return bus
    return "{" + ", ".join(extract(bus, codes, bits, base=lane * codes.bits) for lane in reversed(range(lanes))) + "}"


def bit_planes(values: Array, bits: int) -> Array:
    """Each row of `values` as the bits of one word, from the lowest bit of its first entry."""
    rows = values.reshape(len(values), -1)
    top = bits if rows.dtype == object else 63
    planes = np.stack([(rows >> min(bit, top) & 1).astype(np.uint8) for bit in range(bits)], axis=-1)
    return planes.reshape(len(rows), -1)


def hex_words(values: Array, bits: int) -> list[str]:
    planes = bit_planes(values, bits)
    packed = np.packbits(planes, axis=1, bitorder="little")[:, ::-1]
    return [word.tobytes().hex()[-ceil_div(planes.shape[1], 4) :] for word in packed]


def wide_literal(values: Array, bits: int) -> str:
    """In pieces, since tools limit the length of one number."""
    lanes = max(256 // bits, 1)
    pieces = [values[start : start + lanes] for start in range(0, len(values), lanes)]
    words = [f"{len(piece) * bits}'h{hex_words(piece[None], bits)[0]}" for piece in reversed(pieces)]
    return words[0] if len(words) == 1 else "{\n    " + ",\n    ".join(words) + "\n  }"


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{index}" for index in range(count)]


def plain_text(text: str) -> str:
    """A name from a model, such that no tool can read it as code, a directive or markup."""
    return re.sub(r"[^A-Za-z0-9_.:/-]", "_", text)[:120]
