"""What fuses with a product at full size, which tiles are skipped, and what is declined."""

import math
from functools import cache

import numpy as np
import pytest
import torch.nn.functional as F
from products.chains import CHAINS, traced
from products.checks import assert_compiles, graph_of, matrix_plan, target_for, with_products
from support import assert_right
from torch import empty
from workloads import WORKLOADS

import codegen
from codegen.gen.pipeline import lower
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.schedule.matrix.skipping import live_steps
from codegen.ir.expr import Expr
from codegen.ir.kernel import Loop

OWN = {function.__name__: function for function in CHAINS}
MATMULS, LISTED = ([n for n, w in WORKLOADS.items() if w.group == g] for g in ("matmul", "chain"))
ARCHITECTURES = ["sm_90", "sm_80", "sm_100", "gfx942"]


@cache
def full_size(name):
    if name in OWN:
        return traced(OWN[name], CHAINS[OWN[name]][0])
    examples = [empty(arg.shape, dtype=arg.dtype, device="meta") for arg in WORKLOADS[name].args]
    return codegen.from_torch(WORKLOADS[name].fn, examples)


@cache
def planned(name, arch):
    return lower(full_size(name), target_for(arch)).plan


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("name", [*MATMULS, *LISTED])
def test_workloads_compile_to_matrix_instructions(name, arch):
    (resources,) = assert_compiles(planned(name, arch), target_for(arch))
    assert resources["matrix_instructions"] and resources["spilled_bytes"] <= 256


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("name", [*LISTED, *OWN])
def test_a_chain_is_one_kernel_that_never_writes_its_large_intermediate(name, arch):
    plan, largest = planned(name, arch), max(int(t.numel) for t in full_size(name).types.values())
    assert len(with_products(plan)) == 1
    assert sum(int(buffer.type.numel) for buffer in plan.scratch) < largest / 100


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
@pytest.mark.parametrize("name", OWN)
def test_other_chains_are_right_at_ragged_sizes(name, arch):
    graph, target = traced(OWN[name], CHAINS[OWN[name]][1]), target_for(arch)
    plan, inputs = matrix_plan(graph, target), random_inputs(graph, {})
    assert_right(graph, inputs, Simulation(plan, target).run(inputs))


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
def test_a_wide_mlp_stays_two_products(arch):
    shapes = [(8192, 4096), (16384, 4096), (4096, 16384)]
    graph = traced(lambda x, up, down: F.linear(F.linear(x, up).relu(), down), shapes)
    compilation = lower(graph, target_for(arch))
    assert [len(kernel.sections[0].dots) for kernel in compilation.plan.kernels] == [1, 1]
    assert any("modelled slower" in (d.refusal or "") for d in compilation.partition.decisions)


def test_a_long_depth_with_few_rows_is_split():
    graph = graph_of(lambda x, w: x.linear(w), "bf16[16, 16384]", "bf16[1024, 16384]")
    first, second = lower(graph, target_for("sm_90")).plan.kernels
    assert first.sections[0].dots and int(first.blocks) >= 64 and not second.sections[0].dots


@pytest.mark.parametrize(
    "keep",
    [
        lambda row, column: column <= row,
        lambda row, column: column > row,
        lambda row, column: (column <= row) & (row - column < 300),
        lambda row, column: ~((column > row + 7) | (column + 129 < row)),
        lambda row, column: column < 1000,
        lambda row, column: abs(row - column) <= 128,
        lambda row, column: ~(abs(column - row) >= 129),
    ],
    ids=["causal", "anticausal", "window", "band", "padding", "distance", "negated distance"],
)
@pytest.mark.parametrize(("arch", "dtype"), [("sm_90", "i64"), ("gfx942", "i32")])
def test_only_tiles_that_a_mask_leaves_something_of_are_visited(keep, arch, dtype):
    def attention(q, k, v):
        positions = q.builder.arange(2048, dtype=dtype)
        return keep(positions[:, None], positions).where(q @ k.mT, -math.inf).softmax(-1) @ v

    (kernel,) = lower(
        graph_of(attention, *["bf16[64, 2048, 64]"] * 3), target_for(arch)
    ).plan.kernels
    (section,) = kernel.sections
    (loop,) = (op for op in section.body if isinstance(op, Loop))
    row, column = section.axis[section.dots[0].row], section.axis[loop.axis]
    kept = keep(*np.indices((2048, 2048)))
    for tile in range(int(row.steps)):
        needed = np.flatnonzero(kept[tile * row.tile :][: row.tile].any(0)) // column.tile
        start, stop = map(int, live_steps(loop, section, {row.name: Expr.of(tile)}))
        assert range(start, stop) == range(needed[0], needed[-1] + 1)
