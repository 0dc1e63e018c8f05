"""The second benchmark set, at sizes that the emulator can run, against PyTorch in float64."""

from dataclasses import replace

import pytest
import torch
from benchmark import is_right
from unseen_workloads import SIZES, UNSEEN, resized
from workloads import I64, WORKLOADS, RunTime

import codegen

_MOST_ELEMENTS = 1 << 17
_NEW_OPS = {
    "moe_route": [(301, 64)],
    "moe_combine": [(72, 896), (9, 8), (9, 8), (9, 896)],
    "clamped_swiglu": [(19, 5760), (5760,)],
    "sandwich_norm": [(5, 5376), (5, 5376), (5376,), (5376,)],
    "adaln_modulate": [(2, 3, 3072), (2, 3, 3072), (2, 3 * 3072)],
    "causal_conv": [(2, 37, 520), (4, 520), (520,)],
    "partial_rope": [(11, 6, 128), (11, 1, 32), (11, 1, 32)],
    "fp8_block_quant": [(256, 384)],
    "sink_attention": [(1, 2, 300, 64), (1, 1, 300, 64), (1, 1, 300, 64), (1, 2, 1, 1)],
    "distillation_loss": [(3, 32768)] * 2,
}


def reduced(label):
    """Sizes are halved, the first ones first, and each keeps its last five bits if it can."""
    if label in _NEW_OPS:
        shapes = _NEW_OPS[label]
        args = (
            replace(arg, shape=shape, scale=shapes[0][0] if arg.dtype == I64 else arg.scale)
            for arg, shape in zip(UNSEEN[label].args, shapes, strict=True)
        )
        return replace(UNSEEN[label], args=tuple(args))
    name = label.split()[0]
    sizes = list(next(s for s in SIZES[name] if resized(name, *s) == UNSEEN[label]))
    is_product = bool(WORKLOADS[name].flops)
    while max(arg.example().numel() for arg in resized(name, *sizes).args) > _MOST_ELEMENTS:
        at = sizes.index(max(sizes)) if is_product or sizes[0] < 4 else 0
        size = sizes[at]
        sizes[at] = type(size)(size // 64 * 32 + size % 32 if size >= 64 else size // 2)
    return resized(name, *sizes)


def test_every_workload_has_another_shape_and_there_are_ten_new_ops():
    assert all(SIZES[name] for name in WORKLOADS)
    assert {name for name in UNSEEN if name.split()[0] not in WORKLOADS} == _NEW_OPS.keys()


@pytest.mark.parametrize("label", UNSEEN)
def test_right_in_the_emulator(label):
    torch.manual_seed(0)
    workload = reduced(label)
    graph = codegen.from_torch(workload.fn, [arg.example() for arg in workload.args])
    assert bool(graph.sizes) == any(isinstance(n, RunTime) for a in workload.args for n in a.shape)
    args = [arg.make("cpu") for arg in workload.args]
    assert is_right(workload.fn, args, codegen.simulate(graph, "nvidia")(*args))
