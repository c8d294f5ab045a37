"""The graph of blocks that lowering builds."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.ranges import MAX_CODE_BITS, Range
from c4ml.blocks.base import Block
from c4ml.blocks.stream import Format
from c4ml.errors import UnsupportedError
from c4ml.graph import Graph, Node
from c4ml.lowering.budget import Budget
from c4ml.lowering.view import Stream, View


def format_of(low: Array, high: Array) -> Format:
    codes = Range.of(low, high)
    if codes.signed_bits > MAX_CODE_BITS:
        raise UnsupportedError(
            f"its result needs {codes.signed_bits} bits, and a stream holds {MAX_CODE_BITS}. "
            "Put a narrower quantizer ahead of it"
        )
    return Format(len(low), *codes)


@dataclass
class Netlist:
    graph: Graph
    budget: Budget
    target: str
    node: Node  # the primitive that is being lowered
    gathered: dict[Hashable, Stream] = field(default_factory=dict)  # so that the readers of a fork share the work
    settled: dict[View, View] = field(default_factory=dict)
    narrowed: dict[View, View] = field(default_factory=dict)

    def add(self, block: Block, inputs: list[Stream], low: Array, high: Array) -> Stream:
        name = self.graph.new_tensor(block.template, (block.gives.size,))
        self.graph.nodes.append(Node(block, tuple(stream.name for stream in inputs), name, self.node.origin))
        return Stream(name, block.gives, low.astype(np.int64), high.astype(np.int64))
