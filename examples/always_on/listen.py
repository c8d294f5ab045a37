"""Build the always-on keyword spotter, speak to it through its I2S pins, and place and route it.

    python examples/always_on/listen.py [FOLDER] [--words yes no ...] [--part ecp5-25k] [--part ice40-up5k]

It needs Verilator, and for a part Yosys and nextpnr. It has not run on a board.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

import c4ml

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
from speech import RATE, WORDS, talk  # noqa: E402

HOP, CLOCK = 256, 2_048_000
NOISE = 0.5  # steps of a feature: narrower arithmetic, for an iCE40, at no cost that the classifier shows
PAUSE = 8 * HOP  # between words
# The target of c4ml, the command of Yosys, and the options of nextpnr.
PARTS = {
    "ecp5-25k": ("ecp5", "synth_ecp5", "--25k --package CABGA381 --lpf-allow-unconstrained"),
    "ice40-up5k": ("ice40", "synth_ice40 -dsp", "--up5k --package sg48 --pcf-allow-unconstrained"),
}


def build(folder: Path, target: str) -> tuple[c4ml.Design, list[str]]:
    """The design, and the sources of the whole top level, from `folder`."""
    design = c4ml.compile(
        HERE.parent / "keywords.onnx",
        target=target,
        name="spotter",
        stream=HOP,
        sample_rate=RATE,
        clock=CLOCK,
        noise=NOISE,
    )
    design.write(folder)
    own = [Path(shutil.copy(path, folder)).name for path in sorted(HERE.glob("*.v"))]
    return design, [*own, *design.manifest["sources"]]


def score_unit(design: c4ml.Design) -> int:
    return round(1 / design.manifest["outputs"][0]["scale"])


def simulate(folder: Path, words: list[str]) -> bool:
    design, sources = build(folder, "generic")
    random = np.random.default_rng(1)
    sound = np.pad(talk(words, random, PAUSE), (0, 2 * PAUSE))
    samples = np.round((sound + 0.01 * random.normal(size=len(sound))) * 2**15).astype(np.int16)
    work = folder / "simulation"
    work.mkdir(exist_ok=True)
    np.save(work / "sound.npy", samples)
    # Only the top's signals need be visible, which lets Verilator run several times faster.
    (work / "public.vlt").write_text('`verilator_config\npublic_flat_rw -module "listener" -var "*"\n')
    os.environ["MAKEFLAGS"] = f"OPT_FAST=-O2 PYTHON3={sys.executable}"
    os.environ.pop("PYTEST_CURRENT_TEST", None)  # under pytest, cocotb would exit on a failure
    runner = get_runner("verilator")
    runner.build(
        sources=[folder / source for source in sources],
        hdl_toplevel="listener",
        build_args=["-Wall", "--no-public-flat-rw", str(work / "public.vlt")],
        parameters={"SCORE_UNIT": score_unit(design)},
        build_dir=work,
        timescale=("1ns", "1ps"),
        log_file=work / "build.log",
    )
    files = {"LISTENER_SOUND": str(work / "sound.npy"), "LISTENER_RESULTS": str(work / "results.npz")}
    verdict = runner.test(
        "listener_bench",
        "listener",
        test_dir=folder,
        extra_env=files,
        results_xml=str(work / "results.xml"),
        log_file=work / "bench.log",
    )
    if get_results(verdict) != (1, 0):
        sys.exit(f"The bench failed; see {work / 'bench.log'}.")

    results, (port,), (scores,) = np.load(work / "results.npz"), design.manifest["inputs"], design.manifest["outputs"]
    heard = [list(WORDS)[int(chr(int(byte)))] for _, byte in results["received"]]
    for (seconds, _), word in zip(results["received"], heard, strict=True):
        print(f"{seconds:.2f} s: {word}")
    values = design.predict((samples >> 4).reshape(-1, HOP) * port["scale"])
    due = np.round((values - scores["offset"]) / scores["scale"]).ravel()
    equal = np.array_equal(results["scores"], due)
    print(f"In {len(sound) / RATE:.1f} s of sound it heard {'just' if heard == words else 'NOT'} what was said.")
    print(f"Its {len(due)} scores {'equal' if equal else 'DIFFER from'} NumPy's, and no sample was lost.")
    return equal and heard == words


def place_and_route(folder: Path, part: str) -> bool:
    target, command, options = PARTS[part]
    design, sources = build(folder, target)
    script = f"read_verilog -sv {' '.join(sources)}; chparam -set SCORE_UNIT {score_unit(design)} listener; "
    script += f"{command} -top listener -json netlist.json"
    subprocess.run(["yosys", "-q", "-l", "yosys.log", "-p", script], cwd=folder, check=True, capture_output=True)
    nextpnr = shutil.which(f"nextpnr-{target}") or f"yowasp-nextpnr-{target}"
    arguments = f"{options} --freq {CLOCK / 1e6} --seed 1 --json netlist.json --report report.json".split()
    done = subprocess.run([nextpnr, *arguments], cwd=folder, capture_output=True, text=True)
    used = dict.fromkeys(re.findall(r"\t *([A-Z]\w+): +([1-9]\d*)/ *(\d+)", done.stderr))
    print(f"{part}:", ", ".join(f"{cell} {count} of {there}" for cell, count, there in used))
    if done.returncode:
        print("It does not fit.")
    else:
        (clock,) = json.loads((folder / "report.json").read_text())["fmax"].values()
        print(f"It is routed, and could run at {clock['achieved']:.1f} MHz. It needs {CLOCK / 1e6}.")
    return not done.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/always_on"))
    parser.add_argument("--words", nargs="*", choices=WORDS, default=list(WORDS), help="to say; none skips the bench")
    parser.add_argument("--part", action="append", choices=PARTS, default=[])
    options = parser.parse_args()
    passed = [simulate(options.folder.resolve() / "bench", options.words)] if options.words else []
    passed += [place_and_route(options.folder.resolve() / part, part) for part in options.part]
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
