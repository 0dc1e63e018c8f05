"""Quantisation to int8 with a scale for each 128 elements, traced from PyTorch.

codegen emit examples/quantize.py:graph --target nvidia
"""

import torch

import codegen


def quantize(x):
    blocks = x.float().unflatten(-1, (-1, 128))
    scale = blocks.abs().amax(-1, keepdim=True).clamp_min(1e-4) / 127
    return (blocks / scale).round().to(torch.int8).flatten(-2), scale.squeeze(-1)


def graph():
    x = torch.empty(16, 7168, dtype=torch.bfloat16, device="meta")
    return codegen.from_torch(quantize, [x], dynamic={"x": {0: "tokens"}})
