"""Drive Yosys and nextpnr on a design's files."""
