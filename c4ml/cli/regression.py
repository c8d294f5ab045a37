"""`verify` on several designs at once. Each runs in a process of its own, so that one cannot take down the rest."""

import json
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from c4ml.errors import HardwareError, ToolError
from c4ml.simulation import processes
from c4ml.simulation.progress import Progress

Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    design: str
    simulator: str | None
    options: tuple[str, ...]  # of the command line, the seed among them

    def arguments(self, simulator: str | None) -> list[str]:
        design = f"./{self.design}" if self.design.startswith("-") else self.design
        return ["verify", design, *(["--sim", simulator] if simulator else []), *self.options]

    def result(self, printed: Result, seconds: float) -> Result:
        """`printed` is what `verify --json` prints for this design alone: a report or an error."""
        simulator = printed.get("simulator", self.simulator)
        return {
            "passed": False,
            "exit_status": 0 if printed.get("passed") else HardwareError.exit_status,
            **printed,
            "design": self.design,
            "simulator": simulator,
            "seconds": round(seconds, 2),
            "reproduce": shlex.join(["c4ml", *self.arguments(simulator)]),
        }


class _Running:
    def __init__(self, job: Job, stack: ExitStack) -> None:
        self.job, self.began = job, time.monotonic()
        self.output, self.log = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))  # noqa: SIM115
        # -P keeps the working directory, which may be a design's folder, off the import path.
        command = [sys.executable, "-P", "-m", "c4ml", *job.arguments(job.simulator), "--json"]
        self.process = stack.enter_context(processes.started(command, stdout=self.output, stderr=self.log))

    def result(self) -> Result:
        try:
            printed = json.loads(processes.text_of(self.output))
        except ValueError:
            ended = processes.Finished(self.process.returncode, processes.text_of(self.log))
            error = f"the check ended with status {ended.status}: {ended.last_words}. Run it alone."
            printed = {"error": error, "exit_status": ToolError.exit_status}
        return self.job.result(printed, time.monotonic() - self.began)


def run_jobs(jobs: Sequence[Job], at_once: int | None, on_result: Callable[[Result], None]) -> list[Result]:
    waiting, running, results = list(enumerate(jobs)), dict[int, tuple[_Running, ExitStack]](), dict[int, Result]()
    with Progress("Verifying", len(jobs)) as progress, ExitStack() as everything:
        while waiting or running:
            while waiting and len(running) < (at_once or processes.cores()):
                (index, job), stack = waiting.pop(0), everything.enter_context(ExitStack())
                running[index] = _Running(job, stack), stack
            time.sleep(processes.TICK_SECONDS / 4)
            for index, (run, stack) in list(running.items()):
                if run.process.poll() is not None:
                    results[index] = run.result()
                    stack.close()
                    del running[index]
                    progress.clear()
                    on_result(results[index])
            progress.show(len(results))
    return [results[index] for index in range(len(jobs))]


def exit_status(results: Sequence[Result]) -> int:
    """Faulty hardware matters most."""
    return min((result["exit_status"] for result in results if not result["passed"]), default=0)
