"""Area by Yosys for Xilinx 7-series: two FFTs, and a small convolutional network as its interval grows."""

import json
import subprocess
import tempfile
from pathlib import Path

from models import fft, vgg
from onnx import ModelProto

import c4ml

# How much of each resource a cell takes. LUTs include those used as memory and shift registers.
RESOURCES = {
    "LUT": {
        **dict.fromkeys(["LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6", "SRL16E", "SRLC32E", "RAM64X1S"], 1),
        **dict.fromkeys(["RAM32X1D", "RAM64X1D", "RAM128X1S"], 2),
        **dict.fromkeys(["RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"], 4),
    },
    "FF": dict.fromkeys(["FDRE", "FDSE"], 1),
    "DSP48": {"DSP48E1": 1},
    "RAMB18": {"RAMB18E1": 1, "RAMB36E1": 2},
}


def synthesize(design: c4ml.Design) -> dict[str, int]:
    manifest = design.manifest
    script = (
        f"scratchpad -set abc9.verify 0; read_verilog {' '.join(manifest['sources'])}; "
        f"synth_xilinx -flatten -noiopad -top {manifest['top']}; tee -q -o cells.json stat -json"
    )
    with tempfile.TemporaryDirectory() as folder:
        design.write(folder)
        subprocess.run(["yosys", "-q", "-p", script], cwd=folder, check=True, capture_output=True)
        cells = json.loads(Path(folder, "cells.json").read_text())["design"]["num_cells_by_type"]
    return {name: sum(cells.get(cell, 0) * size for cell, size in sizes.items()) for name, sizes in RESOURCES.items()}


def main() -> None:
    rows: list[tuple[str, ModelProto, int | None]] = [(f"fft {points}", fft(points), None) for points in (64, 1024)]
    rows += [("cnn", vgg(16, [8, 16], hidden=16), interval) for interval in (256, 1024, 8192, 65536)]
    for name, model, interval in rows:
        design = c4ml.compile(model, interval, "xc7")
        timing = {key: design.manifest[f"{key}_cycles"] for key in ("interval", "latency")}
        print(name, *(f"{key} {value}" for key, value in (timing | synthesize(design)).items()), sep=", ", flush=True)


if __name__ == "__main__":
    main()
