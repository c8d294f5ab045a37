"""A scratch copy of a design's Verilog for a simulator to run in. Nothing else of its folder comes along."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from c4ml.errors import C4mlError, ToolError

_NAME = r"[A-Za-z_]\w*"
_RTL = r"rtl(/\w[\w.-]*)+"


def checked_manifest(files: Mapping[str, bytes]) -> dict[str, Any]:
    """Its names go into Verilog, makefiles and command lines, where they must stay names."""
    manifest = dict(json.loads(files["manifest.json"]))
    names = [manifest["top"], *(entry["port"] for entry in (*manifest["inputs"], *manifest["outputs"]))]
    for pattern, texts in ((_NAME, names), (_RTL + r"\.s?v", manifest["sources"])):
        if odd := [text for text in texts if not re.fullmatch(pattern, str(text), re.ASCII)]:
            raise C4mlError(f"manifest.json holds {odd[0]!r} as a module, port or source. Build the design again.")
    return manifest


def rtl_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: content for name, content in files.items() if re.fullmatch(_RTL + r"\.(s?v|hex)", name, re.ASCII)}


def _plain_temporary_folder() -> str | None:
    """Verilator builds with make, which cannot work in a path with a space or the like."""
    folders = map(os.path.realpath, (tempfile.gettempdir(), "/tmp", "/var/tmp"))
    return next((path for path in folders if re.fullmatch(r"[\w/.+@-]+", path) and os.access(path, os.W_OK)), None)


@contextmanager
def staged(files: Mapping[str, bytes]) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="c4ml-", dir=_plain_temporary_folder()) as scratch:
            for name, content in files.items():
                (path := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            yield Path(scratch)
    except BrokenPipeError:  # whoever read the results has gone
        raise
    except OSError as error:
        raise ToolError(f"cannot use a temporary folder: {error.strerror}. Free some space, or set TMPDIR.") from None
