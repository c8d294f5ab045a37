"""The FPGA families and parts that `synth` knows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from c4ml.errors import C4mlError


class Area(NamedTuple):
    """LUTs include those used as memory or shift registers. A RAM is 18 kbit, and 4 kbit on iCE40."""

    luts: int = 0
    ffs: int = 0
    dsps: int = 0
    rams: int = 0


@dataclass(frozen=True)
class Family:
    name: str
    command: str
    cells: Mapping[str, Area]  # what each kind takes, by a regular expression
    library: str  # Yosys's simulation models
    unmodelled: tuple[str, ...] = ()  # cells that those leave empty, and hdl_templates/models/ has


XC7 = Family(
    "xc7",
    "synth_xilinx -family xc7 -flatten -noiopad",
    {
        r"LUT[1-6](_2)?|SRL.*|RAM(32|64)X1S": Area(luts=1),
        r"RAM(32|64)X1D|RAM128X1S": Area(luts=2),
        r"RAM(32|64)M|RAM128X1D|RAM256X1S": Area(luts=4),
        r"FD[RSCP]E": Area(ffs=1),
        "DSP48E1": Area(dsps=1),
        "RAMB18E1": Area(rams=1),
        "RAMB36E1": Area(rams=2),
    },
    "xilinx/cells_sim.v",
    ("RAMB18E1", "RAMB36E1"),
)
ECP5 = Family(
    "ecp5",
    "synth_ecp5",
    {
        "LUT4": Area(luts=1),
        "CCU2C": Area(luts=2),
        "TRELLIS_DPR16X4": Area(luts=6),  # four hold the bits, and the write port takes the sites of two more
        "TRELLIS_FF": Area(ffs=1),
        "MULT18X18D": Area(dsps=1),
        "DP16KD": Area(rams=1),
    },
    "ecp5/cells_sim.v",
    ("DP16KD", "MULT18X18D"),
)
ICE40 = Family(
    "ice40",
    "synth_ice40",
    {"SB_LUT4": Area(luts=1), "SB_DFF.*": Area(ffs=1), "SB_MAC16": Area(dsps=1), "SB_RAM40_4K.*": Area(rams=1)},
    "ice40/cells_sim.v",
)


@dataclass(frozen=True)
class Part:
    name: str
    family: Family
    capacity: Area
    device: str = ""  # nextpnr's options; there is no nextpnr for xc7
    pins: int = 0

    @property
    def command(self) -> str:
        return self.family.command + " -dsp" * (self.family is ICE40 and self.capacity.dsps > 0)

    def shortages(self, area: Area) -> list[str]:
        resources = zip(("LUTs", "flip-flops", "DSPs", "RAMs"), area, self.capacity, strict=True)
        return [f"{needed} {name} of {there}" for name, needed, there in resources if needed > there]


# From small to large in each family, but for the iCE40 that has no DSPs.
PARTS = (
    Part("xc7a35t", XC7, Area(20800, 41600, 90, 100)),
    Part("xc7z020", XC7, Area(53200, 106400, 220, 280)),
    Part("xc7a100t", XC7, Area(63400, 126800, 240, 270)),
    Part("xc7a200t", XC7, Area(134600, 269200, 740, 730)),
    Part("xc7k325t", XC7, Area(203800, 407600, 840, 890)),
    Part("ecp5-25k", ECP5, Area(24288, 24288, 28, 56), "--25k --package CABGA381 --speed 8 --freq 200", 197),
    Part("ecp5-45k", ECP5, Area(43848, 43848, 72, 108), "--45k --package CABGA381 --speed 8 --freq 200", 203),
    Part("ecp5-85k", ECP5, Area(83640, 83640, 156, 208), "--85k --package CABGA381 --speed 8 --freq 200", 205),
    Part("ice40-up5k", ICE40, Area(5280, 5280, 8, 30), "--up5k --package sg48 --freq 60", 39),
    Part("ice40-hx8k", ICE40, Area(7680, 7680, 0, 32), "--hx8k --package ct256 --freq 150", 206),
)


def parts_named(name: str) -> list[Part]:
    """One part, or those of a family that can take the same netlist."""
    parts = [part for part in PARTS if name.lower() in (part.name, part.family.name)]
    if not parts:
        known = ", ".join(part.name for part in PARTS)
        raise C4mlError(f"the part {name!r} is unknown. Use a family, xc7, ecp5 or ice40, or one of {known}.")
    return [part for part in parts if part.command == parts[0].command]
