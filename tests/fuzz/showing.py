"""Print one random graph, its design's blocks, and what is wrong with it."""

import numpy as np
from onnx import helper, numpy_helper
from outcomes import outcome_of


def constant_text(values):
    numbers = " ".join(f"{number:.7g}" for number in values.ravel()[:8].astype(float))
    return f"{list(values.shape)}{{{numbers}{' ...' * (values.size > 8)}}}" if values.ndim else numbers


def attribute_text(attribute):
    value = helper.get_attribute_value(attribute)
    value = value.decode() if isinstance(value, bytes) else np.round(value, 12).tolist()
    return f"{attribute.name}={value}"


def node_lines(graph):
    model = graph.model()
    constants = {tensor.name: constant_text(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer}
    tensors = {tensor.name: tensor for tensor in [*graph.tensors, *(x for _, x in graph.inputs)]}
    for node in model.graph.node:
        arguments = [*(constants.get(name, name or "-") for name in node.input), *map(attribute_text, node.attribute)]
        line = f"{', '.join(node.output)} = {node.op_type}({', '.join(arguments)})"
        if tensor := tensors.get(node.output[0]):
            line += f"  # {list(tensor.shape)}, reach {tensor.reach:.3g}, {tensor.promise.name.lower()}"
        yield line + "  OUTPUT" * any(name in graph.outputs for name in node.output)


def print_outcome(outcome):
    print(f"\n{outcome.kind}: {outcome.message}")
    for line in outcome.details:
        print(f"  {line}")


def show(graph):
    print(*node_lines(graph), sep="\n", flush=True)
    outcome, design = outcome_of(graph)
    print_outcome(outcome)
    if outcome.kind == "caught":
        print("\nWithout build's own check:", end="")
        unchecked, design = outcome_of(graph, check=False)
        print_outcome(unchecked)
    if design:
        print()
        for block in design.manifest["blocks"]:
            print(f"{block['name']} ({block['node']}): {', '.join(block['takes'])} -> {block['gives']}")
    return outcome
