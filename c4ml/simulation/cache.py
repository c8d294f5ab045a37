"""Compiled simulations, kept by a digest of all that went into them."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 1 << 30


def _folder() -> Path:
    if chosen := os.environ.get("C4ML_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "c4ml").absolute()


def key_of(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]


def holds(key: str) -> bool:
    return os.path.isfile(_folder() / f"{key}.sim")


def fetch(key: str, destination: Path) -> bool:
    """A copy, since another process may evict the entry."""
    try:
        shutil.copy(entry := _folder() / f"{key}.sim", destination)
    except OSError:
        return False
    with suppress(OSError):
        entry.touch()
    return True


def store(key: str, program: Path) -> None:
    """An entry appears whole. A cache that cannot be written only costs time."""
    with suppress(OSError):
        (folder := _folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            os.replace(shutil.copy(program, scratch), folder / f"{key}.sim")
        _evict(folder)


def _evict(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.iterdir() if re.fullmatch(r"[0-9a-f]{32}\.sim", path.name)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if total > _MOST_BYTES:
            path.unlink()
        total += status.st_size
