"""The one table of supported ops, which `c4ml ops` prints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from c4ml.frontend.site import Site, Tensor

Rule = Callable[[Site], Tensor | list[Tensor]]
# What a rule does with ONNX's integer tensors, whose arithmetic would wrap.
Integers = Literal["refuses", "keeps", "makes", "reads"]


@dataclass(frozen=True)
class Decomposition:
    rule: Rule
    group: str
    limits: str
    integers: Integers


DECOMPOSITIONS: dict[str, Decomposition] = {}


def decomposes(*op_types: str, limits: str = "", integers: Integers = "refuses") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        group = rule.__module__.rpartition(".")[2]
        DECOMPOSITIONS.update(dict.fromkeys(op_types, Decomposition(rule, group, limits, integers)))
        return rule

    return register
