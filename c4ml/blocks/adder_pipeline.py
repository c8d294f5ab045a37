"""An adder graph cut into pipeline stages, as the `adders` macro lays it out."""

from dataclasses import dataclass

from c4ml.arith.adders import AdderGraph
from c4ml.arith.arrays import ceil_div

LEVELS_PER_STAGE = 2


def stages_for(depth: int) -> int:
    return ceil_div(depth, LEVELS_PER_STAGE)


@dataclass(frozen=True)
class Stage:
    sums: list[int]  # the nodes that it computes
    kept: list[int]  # the nodes that it registers for later stages


def pipeline_stages(graph: AdderGraph, count: int) -> list[Stage]:
    stages = [Stage([], []) for _ in range(count)]
    last_use = {term.node: count for term in graph.outputs if term}
    for index, node in reversed(list(enumerate(graph.nodes))):
        if index in last_use:
            stage = max(stages_for(node.depth) - 1, 0)
            if node.terms:
                stages[stage].sums.append(index)
            for later in stages[stage : last_use[index]]:
                later.kept.append(index)
            for term in node.terms:
                last_use[term.node] = max(last_use.get(term.node, 0), stage)
    return [Stage(stage.sums[::-1], stage.kept[::-1]) for stage in stages]
