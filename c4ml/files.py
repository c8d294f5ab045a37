"""Write one file so that it appears whole or not at all."""

import errno
import os
from pathlib import Path

from c4ml.errors import C4mlError


def remedy_for(error: OSError) -> str:
    return "Free some space." if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose a place that can be written."


def replace_file(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise C4mlError(f"cannot write {path}: {error.strerror}. {remedy_for(error)}") from None
