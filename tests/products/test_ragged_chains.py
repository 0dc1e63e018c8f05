"""What a chain pays for a length that is not whole tiles."""

import pytest
import torch
from differential.schedules import any_product_plan
from support import assert_right

import codegen
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.targets import find_target
from codegen.ir.dtypes import DType
from codegen.ir.kernel import Fill, Loop, Pointwise, Role, walk

NVIDIA = find_target("nvidia")
# Each mask of a row and a column, and how many fills the scores need under it.
MASKS = {
    "none": (None, 1),
    "causal": (lambda row, column: column > row, 0),
    "window": (lambda row, column: (column > row) | (row - column > 40), 0),
    "one ahead": (lambda row, column: column > row + 1, 1),
    "only later": (lambda row, column: column < row, 1),
    "both": (lambda row, column: (column > row) & (column > 500), 1),
}


def attention(mask):
    def attend(q, k, v):
        scores = (q @ k.mT).float() * 0.125
        if mask:
            at = torch.arange(q.shape[0])
            scores = scores.masked_fill(mask(at[:, None], at), -torch.inf)
        return torch.softmax(scores, -1).to(v.dtype) @ v

    example = torch.empty(100, 64, dtype=torch.bfloat16)
    return codegen.from_torch(attend, [example] * 3, dynamic={x: {0: "length"} for x in "qkv"})


@pytest.mark.parametrize("name", MASKS)
def test_scores_are_filled_only_where_it_matters(name):
    mask, wanted = MASKS[name]
    graph = attention(mask)
    plans = (any_product_plan(graph, NVIDIA, seed) for seed in range(20))
    plan = next(plan for plan in plans if len(plan.kernels) == 1)
    (section,) = plan.kernels[0].sections
    row = section.dots[0].row
    assert section.axis[row].role is Role.GRID
    trip = [op for loop in section.body if isinstance(loop, Loop) for op in walk(loop.body)]
    assert sum(isinstance(op, Fill) and row in op.result.axes for op in trip) == wanted
    if name == "causal":
        tests = [op for op in trip if isinstance(op, Pointwise) and op.result.dtype is DType.BOOL]
        assert {tile.dtype for op in tests for tile in op.operands} == {DType.I32}
    for length in (1, 77, 130):
        inputs = random_inputs(graph, {"length": length})
        assert_right(graph, inputs, Simulation(plan, NVIDIA).run(inputs))
