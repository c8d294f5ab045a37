"""The command `c4ml build`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import c4ml
from c4ml.cli.build_options import (
    ActivationBits,
    Agreement,
    CalibrationData,
    Clock,
    Config,
    Constants,
    Destination,
    Hop,
    InlineMemories,
    InputShapes,
    InputTypes,
    Interval,
    MostDsps,
    NoCheck,
    Noise,
    OutputTypes,
    PartName,
    PassFolder,
    Reloadable,
    Snr,
    SourceRate,
    StatePairs,
    Stft,
    TargetName,
    TimeAxis,
    WeightBits,
)
from c4ml.cli.common import Json, Plugins, load_plugins, reporting, show


def deliver(design: "c4ml.Design", folder: Path, as_json: bool) -> None:
    """Write a design's folder, and print what it holds."""
    from c4ml.api.design import files_of
    from c4ml.cli.printing import print_design

    design.write(folder)
    show(design.manifest | {"folder": str(folder)}, as_json, lambda _: print_design(files_of(design).manifest, folder))


def build(
    model: Annotated[Path, Argument(metavar="MODEL.onnx")],
    output: Destination,
    interval: Interval = None,
    max_dsp: MostDsps = None,
    target: TargetName = None,
    part: PartName = None,
    name: Annotated[str | None, Option(metavar="TOP", help="The top module. By default, the file's name.")] = None,
    input_type: InputTypes = None,
    output_type: OutputTypes = None,
    input_shape: InputShapes = None,
    constant: Constants = None,
    state: StatePairs = None,
    stft: Stft = None,
    calibrate: CalibrationData = None,
    weights: WeightBits = None,
    activations: ActivationBits = None,
    snr: Snr = None,
    agree: Agreement = None,
    noise: Noise = None,
    stream: Hop = None,
    time_axis: TimeAxis = None,
    sample_rate: SourceRate = None,
    clock: Clock = None,
    reloadable: Reloadable = False,
    same_rtl_as: Annotated[
        Path | None, Option(metavar="DIR", help="Refuse the model unless this reloadable design can load its weights.")
    ] = None,
    config: Config = None,
    inline_memories: InlineMemories = False,
    save_passes: PassFolder = None,
    no_check: NoCheck = False,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Compile a model to a folder of Verilog."""
    with reporting(as_json):
        load_plugins(plugin)
        options: dict[str, Any] = {"input_type": input_type, "output_type": output_type, "noise": noise}
        options |= {"stream": stream, "time_axis": time_axis, "sample_rate": sample_rate, "clock": clock}
        options |= {"input_shape": input_shape, "constant": constant, "part": part, "check": not no_check}
        options |= {"inline_memories": inline_memories}
        options |= {"calibrate": calibrate or None, "weights": weights, "activations": activations}
        options |= {"snr": snr, "agree": agree, "state": state, "stft": stft}
        options |= {"reloadable": reloadable, "same_rtl_as": same_rtl_as}
        design = c4ml.compile(
            model, interval, target, max_dsp=max_dsp, name=name, config=config, save_passes=save_passes, **options
        )
        deliver(design, output, as_json)
