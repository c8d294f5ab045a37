"""The command `c4ml quantize`."""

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
    Interval,
    MostDsps,
    OutputTypes,
    PartName,
    Snr,
    StatePairs,
    Stft,
    TargetName,
    TimeAxis,
    WeightBits,
)
from c4ml.cli.common import Json, Plugins, load_plugins, reporting, show
from c4ml.errors import C4mlError


def check_replaceable(path: Path, source: Path) -> None:
    """Refuse to write a quantized model over anything but an earlier one."""
    from c4ml.design.calibration import CalibrationSummary
    from c4ml.frontend.modelfile import parse_onnx, read_model_file

    with suppress(C4mlError, OSError):
        is_other_file = path.is_file() and not path.samefile(source)
        if not path.exists() or (is_other_file and not path.stat().st_size):
            return
        if is_other_file and CalibrationSummary.of(parse_onnx(read_model_file(path), path)):
            return
    if path.exists():
        raise C4mlError(f"{path} exists, and is the input or no earlier result of c4ml's. Choose another file.")


def quantize(
    model: Annotated[Path, Argument(metavar="MODEL.onnx")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.onnx", help="Where to write the QONNX model.")],
    calibrate: CalibrationData = None,
    weights: WeightBits = None,
    activations: ActivationBits = None,
    snr: Snr = None,
    agree: Agreement = None,
    input_shape: InputShapes = None,
    constant: Constants = None,
    state: StatePairs = None,
    stft: Stft = None,
    input_type: InputTypes = None,
    output_type: OutputTypes = None,
    interval: Interval = None,
    target: TargetName = None,
    part: PartName = None,
    max_dsp: MostDsps = None,
    stream: Hop = None,
    time_axis: TimeAxis = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Turn a float model into a QONNX model, by sample inputs.

    The options from --input-type to --time-axis describe the build that the model is for.
    """
    from c4ml.cli.printing import line, print_calibration
    from c4ml.design.calibration import CalibrationSummary
    from c4ml.support.files import replace_file

    with reporting(as_json):
        load_plugins(plugin)
        check_replaceable(output, model)
        options: dict[str, Any] = {"weights": weights, "activations": activations, "snr": snr, "agree": agree}
        options |= {"input_shape": input_shape, "constant": constant, "input_type": input_type, "interval": interval}
        options |= {"target": target, "part": part, "max_dsp": max_dsp, "stream": stream, "time_axis": time_axis}
        options |= {"output_type": output_type, "state": state, "stft": stft}
        quantized = c4ml.quantize(model, calibrate or None, **options)
        replace_file(output, quantized.SerializeToString())
        summary = CalibrationSummary.of(quantized)

    def print_result(_: object) -> None:
        if summary:
            print_calibration(summary)
        line(f"Wrote {output}.")

    show({"model": str(output), "calibration": summary and summary.model_dump()}, as_json, print_result)
