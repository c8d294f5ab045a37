"""The `c4ml` program and its commands. Each command imports what it needs when it runs, so that `--help` is quick."""

import signal
import sys
from typing import Annotated

import typer
from typer import Option

import c4ml
from c4ml.cli.bitstream import bitstream
from c4ml.cli.build import build
from c4ml.cli.explore import explore
from c4ml.cli.fft import fft
from c4ml.cli.installation import doctor, ops
from c4ml.cli.package import package
from c4ml.cli.quantize import quantize
from c4ml.cli.run import run
from c4ml.cli.synth import synth
from c4ml.cli.verify import verify

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (build, quantize, fft, verify, run, synth, explore, bitstream, package, ops, doctor):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"c4ml {c4ml.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Compile a QONNX model, FFT included, to Verilog, and prove it in cocotb."""


def main() -> None:
    """Run the `c4ml` command."""
    for name in ("SIGTERM", "SIGHUP"):  # unwind as for Ctrl-C, which stops any simulator
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, frame: sys.exit(128 + received))
    app(prog_name="c4ml")
