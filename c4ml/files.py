"""Write one file so that it appears whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from c4ml.errors import C4mlError


def remedy_for(error: OSError) -> str:
    return "Free some space." if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose a place that can be written."


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise C4mlError(f"cannot write {path}: {error.strerror}. {remedy_for(error)}") from None


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
