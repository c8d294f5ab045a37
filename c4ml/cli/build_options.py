"""The options of `build` that other commands take too."""

from pathlib import Path
from typing import Annotated

from typer import Option

from c4ml.targets import all_targets

_TARGETS = "|".join(target.name for target in all_targets())
_PARTS = ", ".join(part.name for target in all_targets() for part in target.parts)

Interval = Annotated[int | None, Option(metavar="N", help="At most N clock cycles per inference.")]
MostDsps = Annotated[int | None, Option(metavar="N", help="Use at most N DSPs.")]
TargetName = Annotated[
    str | None, Option(metavar=_TARGETS, help="The FPGA family. By default, the part's, or else generic.")
]
PartName = Annotated[str | None, Option("--part", metavar="PART", help=f"A device to fit: {_PARTS}.")]
CalibrationData = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Quantize a float model by these samples, or a folder of them.")
]
WeightBits = Annotated[int | None, Option(metavar="BITS", help="For --calibrate: the width of the weights.")]
ActivationBits = Annotated[int | None, Option(metavar="BITS", help="For --calibrate: that of inputs and activations.")]
Snr = Annotated[float | None, Option("--snr", metavar="DB", help="Search the widths for this SNR. By default, 30.")]
Agreement = Annotated[float | None, Option(metavar="SHARE", help="Search the widths to keep the class this often.")]
Hop = Annotated[int | None, Option(metavar="HOP", help="Take an endless input, HOP steps at a time.")]
TimeAxis = Annotated[
    int | None, Option(metavar="AXIS", help="The axis that --stream makes endless. By default, the last.")
]
OutputTypes = Annotated[list[str] | None, Option(metavar="[NAME=]TYPE", help="Quantize an output.")]
InputShapes = Annotated[list[str] | None, Option(metavar="NAME=1,576", help="Fix an input's symbolic sizes.")]
Constants = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Turn an input into a constant.")]
Stft = Annotated[
    str | None,
    Option(
        metavar="FRAME,HOP,WINDOW,mask|spectrum",
        help="Put an STFT and its inverse around a model of one frame, such as 512,256,sqrt_hann,mask.",
    ),
]
StatePairs = Annotated[
    list[str] | None, Option(metavar="INPUT=OUTPUT", help="Keep a tensor on the chip: OUTPUT is the next INPUT.")
]
Reloadable = Annotated[bool, Option("--reloadable", help="Load the weights through a port, and keep them out of rtl/.")]
InputTypes = Annotated[
    list[str] | None, Option(metavar="[NAME=]TYPE", help="The type of an input that has no quantizer.")
]
Destination = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write the design.")]
Noise = Annotated[
    float | None, Option(metavar="STEPS", help="Let FFTs and the like add this much noise, for less area.")
]
SourceRate = Annotated[str | None, Option(metavar="HZ", help="The rate of a source that cannot pause, such as 16k.")]
Clock = Annotated[str | None, Option(metavar="HZ", help="The clock to pipeline for, such as 50M.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Overrides for layers, ports and the engine.")]
InlineMemories = Annotated[
    bool, Option("--inline-memories", help="Put the ROMs' words in the Verilog, and not in .hex files.")
]
PassFolder = Annotated[Path | None, Option(metavar="DIR", help="Save the graph after each pass.")]
NoCheck = Annotated[bool, Option("--no-check", help="Skip the comparison with the model.")]
