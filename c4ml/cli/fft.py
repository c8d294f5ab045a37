"""The command `c4ml fft`."""

from typing import Annotated, Any

from typer import Argument, Option

import c4ml
from c4ml.cli.build import deliver
from c4ml.cli.build_options import (
    Clock,
    Config,
    Destination,
    Hop,
    InlineMemories,
    Interval,
    MostDsps,
    NoCheck,
    Noise,
    PartName,
    PassFolder,
    SourceRate,
    TargetName,
)
from c4ml.cli.common import Json, reporting


def fft(
    points: Annotated[int, Argument(metavar="POINTS")],
    output: Destination,
    real: Annotated[bool, Option("--real", help="Real samples, and the bins 0 to POINTS/2.")] = False,
    inverse: Annotated[bool, Option("--inverse", help="From bins to samples.")] = False,
    input_type: Annotated[str, Option(metavar="TYPE", help="The type of each real or imaginary part.")] = "INT16",
    output_bits: Annotated[
        int | None, Option(metavar="N", help="By default the input's, or with --gain so many that nothing saturates.")
    ] = None,
    gain: Annotated[
        str | None,
        Option(metavar="G", help="From the plain sum to an output code, such as 1/32. By default a full tone fits."),
    ] = None,
    bit_reversed: Annotated[bool, Option("--bit-reversed", help="Leave the results unsorted, to save memory.")] = False,
    interval: Interval = None,
    max_dsp: MostDsps = None,
    target: TargetName = None,
    part: PartName = None,
    name: Annotated[str | None, Option(metavar="TOP", help="The top module. By default, such as fft1024.")] = None,
    noise: Noise = None,
    stream: Hop = None,
    sample_rate: SourceRate = None,
    clock: Clock = None,
    config: Config = None,
    inline_memories: InlineMemories = False,
    save_passes: PassFolder = None,
    no_check: NoCheck = False,
    as_json: Json = False,
) -> None:
    """Build an FFT core, with no model file."""
    with reporting(as_json):
        options: dict[str, Any] = {"real": real, "inverse": inverse, "input_type": input_type}
        options |= {"output_bits": output_bits, "gain": gain, "bit_reversed": bit_reversed, "name": name}
        options |= {"interval": interval, "max_dsp": max_dsp, "target": target, "part": part, "noise": noise}
        options |= {"stream": stream, "sample_rate": sample_rate, "clock": clock, "config": config}
        options |= {"inline_memories": inline_memories, "save_passes": save_passes, "check": not no_check}
        deliver(c4ml.fft(points, **options), output, as_json)
