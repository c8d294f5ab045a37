"""Print an unpacked iCE40 bitstream as Verilog: `python read_ice40.py ICEBOX_VLOG TOP PACKAGE PCF ASC`.

IceStorm's icebox_vlog gives the logic, the routing, the pins and the block RAMs. It leaves out the DSPs and the SPRAMs,
so this adds them from the bitstream, by IceStorm's own tables. It runs as a program, with icebox_vlog inside it.
"""

import io
import re
import runpy
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from c4ml.emit.verilog import environment

Place = tuple[int, int, str]  # a tile's column and row, and one of its wires or configuration bits

_OUTPUTS = ("O", "CO", "DATAOUT")
_TRACING = r"/\* DSP.*\n"  # icebox_vlog's stand-ins for a DSP's inputs
_MODULE = r"module \w+ \((?P<ports>[^\n]*)\);(?P<fabric>.*)endmodule"
_PLL = r"SB_PLL40_(?:PAD|CORE) #\((.*?)\);"


class _HardCell(NamedTuple):
    """A DSP or an SPRAM. Each parameter and port has its bits, the highest first."""

    module: str
    name: str
    parameters: dict[str, list[str]]
    ports: dict[str, list[str]]


class _Pll(NamedTuple):
    """The nets of a PLL."""

    source: str
    clocks: list[str]
    nets: dict[str, str]  # by port


def _buses(bits: Mapping[str, str]) -> dict[str, list[str]]:
    """Join entries such as A_0 and A_1 into one for A, with the highest bit first."""
    buses = defaultdict[str, dict[int, str]](dict)
    for name, value in bits.items():
        bus, index = found.groups() if (found := re.fullmatch(r"(.*)_(\d+)", name)) else (name, "0")
        buses[bus][int(index)] = value
    return {bus: [values[index] for index in sorted(values, reverse=True)] for bus, values in buses.items()}


class _Chip:
    """The configuration and the nets that icebox_vlog has read, given its global variables."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self.icebox, self.tiles, self.nets = variables["icebox"], variables["ic"], variables["seg2net"]
        self.ports, self.package = variables["pcf_data"], variables["package"]
        self.open_wires: list[str] = []

    def _bit(self, place: Place) -> bool:
        x, y, name = place
        pattern = next(entry[0] for entry in self.tiles.tile_db(x, y) if entry[1:3] == ["IpConfig", name])
        return self.icebox.tileconfig(self.tiles.tile(x, y)).match(pattern)

    def _net(self, port: str, place: Place) -> str:
        """Return the net on one bit of a port. An input that is not routed is low, unless it is a clock enable."""
        if place in self.nets:
            return self.nets[place]
        if port.split("_")[0] not in _OUTPUTS:
            return "1'b1" if place[2].endswith("/cen") else "1'b0"
        self.open_wires.append(f"unrouted_{len(self.open_wires)}")
        return self.open_wires[-1]

    def _cell(self, module: str, name: str, ports: Mapping[str, Place], settings: Mapping[str, Place]) -> _HardCell:
        values = {key: f"1'b{self._bit(place):d}" for key, place in settings.items()}
        nets = {port: self._net(port, place) for port, place in ports.items()}
        return _HardCell(module, name, _buses(values), _buses(nets))

    def hard_cells(self) -> list[_HardCell]:
        """Return the DSPs and SPRAMs which are in use."""
        cells = []
        for x, y in self.tiles.dsp_tiles[0]:
            ports = self.tiles.get_dsp_nets_db(x, y)
            if any(place in self.nets for port, place in ports.items() if port.startswith("O_")):
                cells.append(self._cell("SB_MAC16", f"dsp_{x}_{y}", ports, self.tiles.get_dsp_config_db(x, y)))
        for (x, _, index), places in self.icebox.spram_db.get(self.tiles.device, {}).items():
            if self._bit(places["SPRAM_EN"]):
                ports = {port: place for port, place in places.items() if port != "SPRAM_EN"}
                cells.append(self._cell("SB_SPRAM256KA", f"spram_{x}_{index}", ports, {}))
        return cells

    def pll(self, instance: str) -> _Pll:
        """Return the nets of a PLL that icebox_vlog has printed."""
        nets = dict(re.findall(r"\.(\w+)\((.*)\)", instance))
        clocks = [nets[port] for port in ("PLLOUTCORE", "PLLOUTGLOBAL") if port in nets]
        return _Pll(nets.get("REFERENCECLK") or self._port_on_pad(instance), clocks, nets)

    def _port_on_pad(self, instance: str) -> str:
        """Return the port whose pin is a PLL's own. icebox_vlog leaves the two unconnected."""
        plls = (self.icebox.pllinfo_db[name] for name in self.tiles.pll_list())
        pad = next(pll["PLLOUT_A"] for pll in plls if "PLL_{}_{} ".format(*pll["LOC"]) in instance)
        return self.ports[next(entry[:1] for entry in self.tiles.pinloc_db(self.package) if entry[1:] == pad)]


def main(icebox_vlog: str, top: str, package: str, constraints: str, unpacked: str) -> None:
    sites = Path("sites.pcf")  # icebox_vlog does not know the option for a pull-up
    sites.write_text(Path(constraints).read_text().replace("-pullup yes ", ""))
    sys.path.insert(0, str(Path(icebox_vlog).resolve().parent))
    sys.argv = [icebox_vlog, "-s", "-n", top, "-d", package, "-p", str(sites), unpacked]
    with redirect_stdout(printed := io.StringIO()):
        chip = _Chip(runpy.run_path(icebox_vlog))
    module = re.search(_MODULE, re.sub(_TRACING, "", printed.getvalue()), re.DOTALL)
    assert module, "icebox_vlog printed no module"
    verilog = (
        environment()
        .get_template("board/ice40_readback.v.j2")
        .render(
            top=top,
            ports={name: direction for direction, name in map(str.split, module["ports"].split(", "))},
            fabric=re.sub(_PLL, "", module["fabric"], flags=re.DOTALL),
            cells=chip.hard_cells(),
            open_wires=chip.open_wires,
            plls=[chip.pll(instance) for instance in re.findall(_PLL, module["fabric"], re.DOTALL)],
        )
    )
    print(verilog)


if __name__ == "__main__":
    main(*sys.argv[1:])
