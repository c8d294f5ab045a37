"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import c4ml
from c4ml.errors import C4mlError, HardwareError

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that `c4ml build` wrote.")]
Simulator = Annotated[str | None, Option(metavar="verilator|icarus", help="By default, whichever is quicker.")]


def _say(text: str) -> None:
    print("".join(c if c.isprintable() else "?" for c in text), file=sys.stderr)


@contextmanager
def _reporting(as_json: bool) -> Iterator[None]:
    try:
        yield
    except (C4mlError, MemoryError) as caught:
        error = caught if isinstance(caught, C4mlError) else C4mlError("out of memory. Try a longer --interval.")
        _say(f"error: {error}")
        if as_json and getattr(error, "report", None) is None:
            print(json.dumps({"error": str(error), "exit_status": error.exit_status}))
        raise typer.Exit(error.exit_status) from None


def _show(result: Any, as_json: bool, printer: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result))
    else:
        printer(result)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"c4ml {c4ml.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Compile a QONNX model, FFT included, to Verilog, and prove it in cocotb."""


@app.command()
def build(
    model: Annotated[Path, Argument(metavar="MODEL.onnx")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write the design.")],
    interval: Annotated[int | None, Option(metavar="N", help="At most N clock cycles to an inference.")] = None,
    max_dsp: Annotated[int | None, Option(metavar="N", help="Use at most N DSPs.")] = None,
    target: Annotated[str, Option(metavar="generic|xc7|ecp5|ice40", help="Whose DSPs to count.")] = "generic",
    name: Annotated[str | None, Option(metavar="TOP", help="The top module. By default, the file's name.")] = None,
    input_type: Annotated[
        list[str] | None, Option(metavar="[NAME=]TYPE", help="For an input with no quantizer.")
    ] = None,
    output_type: Annotated[list[str] | None, Option(metavar="[NAME=]TYPE", help="Quantize an output.")] = None,
    noise: Annotated[
        float | None, Option(metavar="STEPS", help="Let FFTs and the like add this much noise, for less area.")
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Pins for layers and ports.")] = None,
    save_passes: Annotated[Path | None, Option(metavar="DIR", help="Save the graph after each pass.")] = None,
    as_json: Json = False,
) -> None:
    """Compile a model to a folder of Verilog."""
    from c4ml.cli.printing import print_design

    with _reporting(as_json):
        numerics: dict[str, Any] = {"input_type": input_type, "output_type": output_type, "noise": noise}
        design = c4ml.compile(
            model, interval, target, max_dsp=max_dsp, name=name, config=config, save_passes=save_passes, **numerics
        )
        design.write(output)
        _show(design.manifest | {"folder": str(output)}, as_json, print_design)


@app.command()
def verify(
    folder: Folder,
    sim: Simulator = None,
    inputs: Annotated[Path | None, Option(metavar="FILE", help="Your own samples, to check as well.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Of the random inputs and stalls.")] = 0,
    waves: Annotated[bool, Option("--waves", help="Leave a waveform in DIR/waves.")] = False,
    as_json: Json = False,
) -> None:
    """Check the Verilog against the lowered graph, and that against the model."""
    from c4ml.cli.datafiles import read_inputs
    from c4ml.cli.printing import print_report

    def show(report: Any) -> None:
        _show({"passed": report.passed, **asdict(report)}, as_json, print_report)

    with _reporting(as_json):
        design = c4ml.load(folder)
        given = read_inputs([inputs], design.manifest, _say)[0] if inputs else []
        _say(f"Simulating {design.manifest['top']} ...")
        try:
            show(design.verify(*given, sim=sim, seed=seed, waves=folder / "waves" if waves else None))
        except HardwareError as error:
            if error.report is not None:
                show(error.report)
            raise


@app.command()
def run(
    folder: Folder,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help=".npy, .npz or .wav files.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT.npy", help="Save the results.")] = None,
    sim: Simulator = None,
    as_json: Json = False,
) -> None:
    """Run the Verilog on your data."""
    from c4ml.cli.datafiles import check_output, read_inputs, write_outputs
    from c4ml.cli.printing import print_results

    with _reporting(as_json):
        design = c4ml.load(folder)
        names = [entry["tensor"] for entry in design.manifest["outputs"]]
        given, labels = read_inputs(inputs, design.manifest, _say)
        if output:
            check_output(output, names, inputs)
        _say(f"Simulating {design.manifest['top']} ...")
        results = design.simulate(*given, sim=sim)
        outputs = dict(zip(names, results if len(names) > 1 else [results], strict=True))
        if output:
            write_outputs(output, outputs)
        listed = {name: values.tolist() for name, values in outputs.items()}
        _show({"samples": labels, "outputs": listed, "saved": output and str(output)}, as_json, print_results)


@app.command()
def ops(as_json: Json = False) -> None:
    """List the supported ops."""
    from c4ml.cli.printing import print_ops
    from c4ml.frontend.registry import DECOMPOSITIONS

    entries = [{"op": op, "group": entry.group, "limits": entry.limits} for op, entry in sorted(DECOMPOSITIONS.items())]
    _show({"ops": entries}, as_json, print_ops)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Show which tools were found, and how to get the rest."""
    from c4ml.cli.printing import print_tools
    from c4ml.simulation.tools import find_tools

    _show({"tools": [asdict(tool) for tool in find_tools()]}, as_json, print_tools)


def main() -> None:
    app(prog_name="c4ml")
