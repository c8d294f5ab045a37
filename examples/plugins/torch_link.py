"""A PyTorch op of your own, from training to Verilog: mu-law companding, linked to a pointwise plug-in.

python examples/plugins/torch_link.py
"""

from typing import Any

import brevitas.nn as qnn
import numpy as np
import torch

import c4ml
import c4ml.torch
from c4ml import plugins


@torch.library.custom_op("acme::mu_law", mutates_args=())
def mu_law(x: torch.Tensor, mu: float) -> torch.Tensor:
    return torch.sign(x) * torch.log1p(mu * x.abs()) / float(np.log1p(mu))


mu_law.register_fake(lambda x, mu: torch.empty_like(x))


@plugins.pointwise("acme::MuLaw")
def mu_law_in_numpy(x: Any, mu: float) -> Any:
    return np.sign(x) * np.log1p(mu * np.abs(x)) / np.log1p(mu)


c4ml.torch.link(mu_law, "acme::MuLaw")


class Compander(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.samples = qnn.QuantIdentity(bit_width=12, scaling_impl_type="const", scaling_init=1.0)
        self.codes = qnn.QuantIdentity(bit_width=6, scaling_impl_type="const", scaling_init=1.0)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.codes(mu_law(self.samples(x), 255.0))


if __name__ == "__main__":
    module, x = Compander().eval(), torch.linspace(-1, 1, 64).reshape(8, 8) ** 3
    design = c4ml.compile(c4ml.torch.export(module, x[:1]))
    print("the Verilog equals PyTorch:", np.array_equal(design.simulate(x), module(x).detach()))
    print("passed:", design.verify().passed)
