"""Leave a model's final Softmax to the host. It does not change which class wins, and the host computes it better."""

from collections import Counter

from onnx import ModelProto


def drop_final_softmax(model: ModelProto) -> dict[int, str]:
    """Make an Identity of each that only an output reads. Returns a note for the user, by the output's index."""
    graph, notes = model.graph, {}
    producers = {name: node for node in graph.node for name in node.output}
    reads = Counter([*(name for node in graph.node for name in node.input), *(output.name for output in graph.output)])
    for index, output in enumerate(graph.output):
        tensor = output.name
        while reads[tensor] == 1 and (node := producers.get(tensor)) and node.input:
            if node.op_type in ("Softmax", "LogSoftmax"):
                notes[index] = f"The final {node.op_type} is left to the host: output {output.name!r} is its input."
                node.op_type = "Identity"
                del node.attribute[:]
                break
            if node.op_type != "Identity":
                break
            tensor = node.input[0]
    return notes
