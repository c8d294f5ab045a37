"""The command `c4ml verify`."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import c4ml
from c4ml.boards import DEFAULT_BAUD
from c4ml.cli.build_options import InputTypes, Interval, StatePairs
from c4ml.cli.common import (
    Baud,
    Jobs,
    Json,
    Plugins,
    Scheduler,
    SerialPort,
    as_user_error,
    load_plugins,
    reporting,
    say,
    show,
)
from c4ml.errors import C4mlError, HardwareError

if TYPE_CHECKING:
    from c4ml.design.files import DesignFiles
    from c4ml.verification.report import Report


def _update_report(folder: Path, files: "DesignFiles", given: list[Any], report: "Report") -> None:
    """Add `verify`'s results to report.html. The verdict stands even if the page cannot be written."""
    from c4ml.design.report import REPORT, is_untouched_report, render_report
    from c4ml.support.files import replace_file
    from c4ml.verification.traces import traces

    try:
        if REPORT in files and not is_untouched_report(files[REPORT]):
            raise C4mlError(f"{folder / REPORT} has been edited.")
        if REPORT in files:
            found = traces(files, files.manifest.encode(given)[0] if given else None, report.seed)
            replace_file(folder / REPORT, render_report(files.manifest, files.graph, report, found))
    except C4mlError as error:
        say(f"The report was left as it is: {error}")


def _verify_one(path: Path, build_options: dict[str, Any], inputs: Path | None, waves: bool, **options: Any) -> Any:
    """Verify one folder or model, and return the report or the error as `--json` prints it."""
    from c4ml.api.design import files_of
    from c4ml.datafiles.samples import read_inputs

    try:
        is_model = path.is_file() or (path.suffix.lower() in (".onnx", ".tflite") and not path.is_dir())
        design = c4ml.compile(path, check=False, **build_options) if is_model else c4ml.load(path)
        manifest = files_of(design).manifest
        given = read_inputs([inputs], manifest.inputs, say, manifest.sample_rate)[0] if inputs else []
        say(f"{'Running' if options['port'] else 'Simulating'} {manifest.top} ...")
        report = design.verify(*given, waves=(Path() if is_model else path) / "waves" if waves else None, **options)
    except (C4mlError, MemoryError) as caught:
        error = as_user_error(caught)
        say(f"error: {error}")
        if not isinstance(error, HardwareError) or error.report is None:
            return {"error": str(error), "exit_status": error.exit_status}
        report = error.report
    if not is_model:
        _update_report(path, files_of(design), given, report)
    return {"passed": report.passed, **asdict(report)}


def verify(
    designs: Annotated[list[Path], Argument(metavar="DIR|MODEL.onnx...", help="Designs, or models to build first.")],
    sim: Annotated[
        list[str] | None,
        Option(metavar="verilator|icarus", help="The simulator; repeat it for both. By default, the quicker."),
    ] = None,
    inputs: Annotated[Path | None, Option(metavar="FILE", help="Your own samples, to check as well.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of the random inputs and stalls.")] = 0,
    waves: Annotated[bool, Option("--waves", help="Leave a waveform in DIR/waves, or for a model in waves.")] = False,
    port: SerialPort = None,
    baud: Baud = DEFAULT_BAUD,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    junit: Annotated[Path | None, Option(metavar="FILE.xml", help="Write the results as JUnit XML.")] = None,
    interval: Interval = None,
    input_type: InputTypes = None,
    state: StatePairs = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Check the Verilog against the lowered graph, and that against the model."""
    from c4ml.cli.junit import check_junit_path, junit_xml
    from c4ml.cli.printing import print_regression, print_report, verdict
    from c4ml.cli.regression import Job, exit_status, run_jobs
    from c4ml.support.files import replace_file

    given: list[tuple[str, object]] = [("--seed", seed), ("--inputs", inputs), ("--interval", interval)]
    given += [("--input-type", kind) for kind in input_type or []] + [("--plugin", path) for path in plugin or []]
    given += [("--state", pair) for pair in state or []]
    given += [("--port", port), ("--baud", baud)] if port else []
    options = [str(word) for pair in given if pair[1] is not None for word in pair]
    options += ["--waves"] if waves else []
    simulators: list[str | None] = [*dict.fromkeys(sim)] if sim else [None]
    work = [Job(str(path), name, tuple(options)) for path in designs for name in simulators]
    with reporting(as_json):
        load_plugins(plugin)
        if junit:
            check_junit_path(junit)
        if port and len(work) > 1:
            raise C4mlError("a board holds one design. With --port, give one folder and no --sim.")
        if len(work) == 1 and not scheduler:
            began, build_options = time.monotonic(), {"interval": interval, "input_type": input_type, "state": state}
            verify_options = {"sim": simulators[0], "seed": seed, "port": port, "baud": baud}
            printed = _verify_one(designs[0], build_options, inputs, waves, **verify_options)
            results = [work[0].result(printed, time.monotonic() - began)]
        else:
            results = run_jobs(work, jobs, scheduler, lambda result: say(verdict(result)))
            if len(work) == 1 and "error" in results[0]:
                say(f"error: {results[0]['error']}")
        if junit:
            replace_file(junit, junit_xml(results, seed))
    if len(work) > 1:
        show({"passed": not exit_status(results), "seed": seed, "results": results}, as_json, print_regression)
    else:
        show(results[0], as_json, print_report)
    raise typer.Exit(exit_status(results))
