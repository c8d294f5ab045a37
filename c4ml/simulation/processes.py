"""Run an outside program so that nothing of it outlives the call, whether it ends, hangs or is interrupted."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from c4ml.errors import ToolError

TICK_SECONDS = 0.2
_GRACE_SECONDS = 3


class Finished(NamedTuple):
    status: int | None  # None if it ran out of time
    log: str

    @property
    def last_words(self) -> str:
        lines = [line.strip() for line in self.log.splitlines() if line.strip()]
        return " | ".join(([line for line in lines if "error" in line.lower()] or lines[::-1])[:3])[:500]


def cores() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Its whole group, since compilers have children. A first, gentle signal lets them remove their files."""
    try:
        if process.poll() is None:
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(_GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def started(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}. Try `c4ml doctor`.") from None
    try:
        yield process
    finally:
        _stop(process)


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def run(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    seconds: float | None = None,
    tick: Callable[[], None] = lambda: None,
) -> Finished:
    """`tick` is called a few times a second."""
    deadline = None if seconds is None else time.monotonic() + seconds
    with (
        tempfile.TemporaryFile() as log,
        started(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT) as process,
    ):
        while process.poll() is None and (deadline is None or time.monotonic() < deadline):
            with suppress(subprocess.TimeoutExpired):
                process.wait(TICK_SECONDS)
            tick()
        return Finished(process.poll(), text_of(log))
