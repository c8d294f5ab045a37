"""The command `c4ml explore`. Each point is measured by a job of its own, and kept in the folder for the next run."""

import json
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import c4ml
from c4ml.cli.build_options import (
    ActivationBits,
    Agreement,
    CalibrationData,
    Constants,
    Hop,
    InputShapes,
    InputTypes,
    OutputTypes,
    Snr,
    StatePairs,
    TimeAxis,
    WeightBits,
)
from c4ml.cli.common import Jobs, Json, Plugins, Scheduler, load_plugins, reporting, say, show
from c4ml.cli.quantize import check_replaceable
from c4ml.errors import C4mlError, ToolError

_COLUMNS = {"--interval": "interval", "--noise": "noise", "cycles": "interval_cycles", "latency": "latency_cycles"}
_COLUMNS |= {"LUTs": "luts", "DSPs": "dsps", "RAMs": "rams", "area": "area", "engine": "engine"}


def _print_front(result: dict[str, Any]) -> None:
    from c4ml.cli.printing import line, table

    part, best = result["part"], result["best"]
    columns = _COLUMNS | ({"fits": "fits"} if part else {})
    table(list(columns), ([point.get(key) for key in columns.values()] for point in result["front"]), list(columns))
    source = "Yosys's" if result["synthesized"] else "estimates; --synth measures them"
    line(f"The front holds {len(result['front'])} of {len(result['points'])} points. Areas are {source}.")
    if part:
        line(f"The fastest that fits {part}: {best['build']} -o DIR" if best else f"None of them fits {part}.")
    line(f"Plot: {result['plot']}")


def _words(options: dict[str, Any]) -> list[str]:
    """Turn options into the words of a command line. A list repeats its flag, and None leaves it out."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in options.items() if value is not None}
    return [
        word for key, values in lists.items() for value in values for word in (f"--{key.replace('_', '-')}", str(value))
    ]


def explore(
    model: Annotated[Path, Argument(metavar="MODEL.onnx")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="For points and plot. By default, MODEL_explore.")
    ] = None,
    interval: Annotated[list[int] | None, Option(metavar="N", min=1, help="An interval to try; repeat it.")] = None,
    noise: Annotated[list[float] | None, Option(metavar="STEPS", help="A noise level to try; repeat it.")] = None,
    part: Annotated[str | None, Option("--part", metavar="PART", help="Name the fastest design that fits it.")] = None,
    synth: Annotated[bool, Option("--synth", help="Measure area with Yosys.")] = False,
    input_type: InputTypes = None,
    output_type: OutputTypes = None,
    input_shape: InputShapes = None,
    constant: Constants = None,
    state: StatePairs = None,
    calibrate: CalibrationData = None,
    weights: WeightBits = None,
    activations: ActivationBits = None,
    snr: Snr = None,
    agree: Agreement = None,
    stream: Hop = None,
    time_axis: TimeAxis = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    plugin: Plugins = None,
    alone: Annotated[bool, Option(hidden=True)] = False,
    as_json: Json = False,
) -> None:
    """Sweep the interval and the accuracy, and show area against throughput."""
    from c4ml.api import exploration
    from c4ml.api.design import files_of
    from c4ml.calibration.request import read_request
    from c4ml.cli.jobs import JobResult, run_commands
    from c4ml.design.folder import digest
    from c4ml.frontend.loading import load_model
    from c4ml.options import read_noise
    from c4ml.support.files import replace_file
    from c4ml.targets import find_parts

    with reporting(as_json):
        load_plugins(plugin)
        part = find_parts(part)[1][-1].name if part else None  # a family stands for its largest part
        given: dict[str, Any] = {
            "input_type": input_type,
            "output_type": output_type,
            "stream": stream,
            "time_axis": time_axis,
            "state": state,
        }
        given |= {"input_shape": input_shape, "constant": constant}
        options: dict[str, Any] = given | {"part": part}
        if alone and interval and noise:
            print(json.dumps(exploration.measure(model, interval[0], noise[0], options, synth)))
            return
        folder = output or Path(f"{model.stem}_explore")
        if (svg := folder / "front.svg").exists() and not (svg.is_file() and b"c4ml-front" in svg.read_bytes()):
            raise C4mlError(f"{svg} is not a plot of c4ml's. Move it away, or choose another folder.")
        if read_request(bool(calibrate), weights, activations, snr, agree):  # once, so that all points are one model
            check_replaceable(quantized := folder / "quantized.onnx", model)
            widths: dict[str, Any] = {"weights": weights, "activations": activations, "snr": snr, "agree": agree}
            replace_file(quantized, c4ml.quantize(model, calibrate, **widths, **options).SerializeToString())
            model, input_shape, constant = quantized, None, None  # the quantized model has taken these in
            for chosen in (given, options):
                chosen |= {"input_shape": None, "constant": None}
        intervals, noises = exploration.default_sweep(files_of(c4ml.compile(model, **given)).manifest)
        name = f"./{model}" if str(model).startswith("-") else str(model)
        shared = [*_words(options | {"plugin": plugin}), *(["--synth"] if synth else []), "--alone"]
        loaded = load_model(model, input_shape=input_shape, constant=constant)
        sources = [loaded.SerializeToString(), *(path.read_bytes() for path in plugin or [])]
        origin, commands = [c4ml.__version__, *map(digest, sources)], {}
        for steps in map(read_noise, noise or noises):
            for cycles in interval or intervals:
                words = [*_words({"interval": cycles, "noise": steps}), *shared]
                key = digest(repr([origin, words]).encode())
                commands[folder / "points" / f"{key}.json"] = ["explore", name, *words]
        points, failures = {}, []
        for path in commands:
            with suppress(OSError, ValueError):
                points[path] = json.loads(path.read_bytes())
        if points:
            say(f"Taking {len(points)} finished points from {folder}.")
        waiting = [path for path in commands if path not in points]

        def keep(index: int, done: JobResult) -> None:
            if "error" in done.printed:
                failures.append({"point": " ".join(commands[waiting[index]][2:6]), **done.printed})
                say(f"Skipped {failures[-1]['point']}: {done.printed['error']}")
            else:
                points[waiting[index]] = done.printed
                replace_file(waiting[index], json.dumps(done.printed).encode())

        run_commands("Exploring", [commands[path] for path in waiting], jobs, scheduler, keep)
        if not points:
            kind = ToolError if failures[0]["exit_status"] == ToolError.exit_status else C4mlError
            raise kind(f"no point could be measured: {failures[0]['error']}")
        found = [points[path] for path in commands if path in points]
        for point in found:
            chosen = {"interval": point["interval"], "noise": point["noise"], **options, "plugin": plugin}
            point["build"] = shlex.join(["c4ml", "build", name, *_words(chosen)])
        front = exploration.front(found)
        replace_file(svg, exploration.plot(front, synth).encode())
    result = {"points": found, "front": front, "failures": failures, "synthesized": synth, "plot": str(svg)}
    show(result | {"part": part, "best": exploration.fastest_that_fits(found)}, as_json, _print_front)
