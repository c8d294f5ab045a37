"""What the PyTorch tests share."""

import brevitas.nn as qnn
import pytest
import torch
from brevitas.export import export_qonnx

each_exporter = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


def fixed(bits, step=1.0, **options):
    return qnn.QuantIdentity(bit_width=bits, scaling_impl_type="const", scaling_init=step * 2 ** (bits - 1), **options)


def samples(bits, *shape):
    return torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), shape, generator=torch.Generator().manual_seed(0)).float()


def by_brevitas(module, example, dynamo):
    return export_qonnx(module, example, dynamo=dynamo, **({"optimize": True, "verbose": False} if dynamo else {}))


def op_types(model):
    return [node.op_type for node in model.graph.node if node.op_type not in ("Quant", "Constant")]


class Calling(torch.nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)
