"""The command `c4ml run`."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import c4ml
from c4ml.boards import DEFAULT_BAUD
from c4ml.cli.common import Baud, Folder, Json, Plugins, SerialPort, load_plugins, reporting, say, show
from c4ml.errors import C4mlError


def run(
    folder: Folder,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help=".npy, .npz, .wav, .flac or .csv files.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT.npy", help="Save the results; a stream also as .wav or .flac."),
    ] = None,
    sim: Annotated[
        str | None, Option(metavar="verilator|icarus", help="The simulator. By default, the quicker.")
    ] = None,
    port: SerialPort = None,
    baud: Baud = DEFAULT_BAUD,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Run the Verilog on your data, in a simulator or on a board."""
    from c4ml.api.design import files_of
    from c4ml.boards.serial_port import connected
    from c4ml.cli.endless import run_endless
    from c4ml.cli.printing import print_results
    from c4ml.datafiles.samples import check_output, join_samples, read_inputs_by_file, write_outputs

    with reporting(as_json):
        load_plugins(plugin)
        design = c4ml.load(folder)
        manifest = files_of(design).manifest
        if port is not None and sim:
            raise C4mlError("a board needs no simulator. Leave out --sim or --port.")
        if manifest.endless or manifest.stft:
            with nullcontext() if port is None else connected(files_of(design), port, baud) as host:
                return run_endless(files_of(design), inputs, output, sim, host, as_json)
        names = [each.tensor for each in manifest.outputs]
        files, labels = read_inputs_by_file(inputs, manifest.inputs, say, manifest.sample_rate)
        if output:
            check_output(output, names, inputs)
        say(f"{'Running' if port else 'Simulating'} {manifest.top} ...")
        compute = partial(design.simulate, sim=sim) if port is None else partial(design.run, port=port, baud=baud)
        runs = files if manifest.states else [join_samples(files)]  # a state begins at zero for each file
        results = [compute(*given) for given in runs]
        outputs = dict(zip(names, join_samples([y if len(names) > 1 else [y] for y in results]), strict=True))
        if output:
            write_outputs(output, outputs)
        listed = {name: values.tolist() for name, values in outputs.items()}
        show({"samples": labels, "outputs": listed, "saved": output and str(output)}, as_json, print_results)
