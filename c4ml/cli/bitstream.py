"""The command `c4ml bitstream`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import c4ml
from c4ml.boards import DEFAULT_BAUD, DEFAULT_MOST_GAIN, KNOWN_BOARDS
from c4ml.cli.common import Baud, Folder, Json, Plugins, load_plugins, reporting, show


def _print_report(report: dict[str, Any]) -> None:
    from c4ml.cli.printing import line

    names = {"luts": "LUTs", "dsps": "DSPs", "rams": "RAMs"}
    used = ", ".join(f"{report['area'][key]} of {report['capacity'][key]} {name}" for key, name in names.items())
    line(f"On {report['part']} it takes {used}.")
    line(f"It runs at {report['clock_mhz']:.6g} MHz, and would reach {report['routed_mhz']}.")
    for note in report["notes"]:
        line(f"Note: {note}")
    if checked := report["checked"]:
        line(f"The {checked['subject']} gave the right results for {checked['samples']} samples through its pins.")
    line(f"Wrote {Path(report['folder'], report['bitstream'])}.")
    if report["program"]:
        line(f"To program the board, in that folder: {report['program']}")


def bitstream(
    folder: Folder,
    board: Annotated[str, Option("--board", metavar="BOARD", help=f"{', '.join(KNOWN_BOARDS)}, or a TOML file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="The folder to write.")],
    part: Annotated[
        str | None,
        Option("--part", metavar="PART", help="The part on your board. By default, the design's or the smallest."),
    ] = None,
    baud: Baud = DEFAULT_BAUD,
    microphone: Annotated[
        str | None, Option(metavar="i2s|pdm", help="Feed the design from a microphone, with no host.")
    ] = None,
    gain: Annotated[
        float | None,
        Option(metavar="DB", help=f"The microphone's gain. With --agc it is the most, by default {DEFAULT_MOST_GAIN}."),
    ] = None,
    agc: Annotated[bool, Option("--agc", help="Lower the gain for loud sounds, and raise it for quiet ones.")] = False,
    dac: Annotated[bool, Option("--dac", help="Play the design's sound on an I2S DAC.")] = False,
    detect: Annotated[
        str | None,
        Option(metavar="BEGIN[,END]", help="Print one class each time that a score reaches BEGIN and falls below END."),
    ] = None,
    flash: Annotated[bool, Option("--flash", help="Load reloadable weights from the board's flash.")] = False,
    check: Annotated[bool, Option("--check", help="Simulate the design's vectors through the pins.")] = False,
    sim: Annotated[str | None, Option(metavar="verilator|icarus", help="The simulator for --check.")] = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Make the file that programs a board, with its pins and a link to the host or a microphone."""
    with reporting(as_json):
        load_plugins(plugin)
        report = c4ml.load(folder).bitstream(
            output,
            board,
            part=part,
            baud=baud,
            microphone=microphone,
            gain=gain,
            agc=agc,
            dac=dac,
            detect=detect,
            flash=flash,
            check=check,
            sim=sim,
        )
    show(asdict(report) | {"folder": str(output)}, as_json, _print_report)
