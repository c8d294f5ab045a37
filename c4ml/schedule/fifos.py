"""Size the FIFOs, both for one inference alone and for inferences back to back, and put them in the graph."""

from dataclasses import replace

from c4ml.blocks.fifo import Fifo
from c4ml.blocks.lanewise import Lanewise
from c4ml.errors import C4mlError
from c4ml.graph import Graph, Node
from c4ml.schedule.clock import Clock
from c4ml.schedule.network import Edge, Network
from c4ml.schedule.timetable import ALONE, Timetable

_WIDEST_SLICE = 64  # an output up to this wide gets a small FIFO, so that its tready reaches only that


def _move_to_narrower(network: Network, depths: dict[Edge, int]) -> None:
    """A FIFO and a plain pipeline commute, and codes are narrower after a requantizer than before."""
    for edge in network.edges:
        block, after = network.blocks[edge.consumer], network.out_of[edge.consumer]
        plain = isinstance(block, Lanewise) and len(block.takes) == 1 and len(after) == 1
        if edge in depths and plain and block.out_width < block.in_widths[0]:
            depths[after[0]] = depths.pop(edge) + depths.get(after[0], -1) + 1


def insert_fifos(graph: Graph) -> Graph:
    network = Network(graph)
    timings = {name: block.timing() for name, block in network.blocks.items()}
    interval = max(timing.steps for timing in timings.values())
    if interval > graph.interval:
        raise C4mlError(
            f"an interval of {graph.interval} cannot be reached with these pins. Try --interval {interval}."
        )
    clocks = {period: {name: Clock(t, period) for name, t in timings.items()} for period in (ALONE, interval)}

    outputs = [edge for edge in network.edges if not network.out_of[edge.consumer]]
    queued = {edge for edge in outputs if network.blocks[edge.producer].out_width <= _WIDEST_SLICE}
    while True:  # a new FIFO delays its beats, which may call for more
        needs = [Timetable(network, clocks[period], period, queued).fifo_depths() for period in clocks]
        depths = {edge: max(need.get(edge, 0) for need in needs) for edge in set().union(*needs)}
        if depths.keys() <= queued:
            break
        queued |= depths.keys()
    _move_to_narrower(network, depths)

    nodes = []
    for node in graph.nodes:
        inputs = list(node.inputs)
        for edge in network.into.get(node.output, []):
            if edge in depths:
                source = network.blocks[edge.producer]
                fifo = Fifo(takes=(source.gives,), gives=source.gives, layout=source.out_layout, depth=depths[edge])
                inputs[edge.index] = graph.new_tensor(fifo.template, (source.gives.size,))
                nodes.append(Node(fifo, (edge.producer,), inputs[edge.index], node.origin))
        nodes.append(replace(node, inputs=tuple(inputs)))
    return replace(
        graph, nodes=nodes, interval=interval, latency=Timetable(network, clocks[ALONE], ALONE, depths).latency
    )
