"""Deleting any one barrier or flag pair from a golden kernel makes the model report a race."""

import pytest
from ascend.deletion import spare_syncs
from ascend.graphs import TARGET, graph_of, plan_of
from test_golden import GRAPHS, committed
from test_golden import graph_of as golden_graph


@pytest.mark.parametrize("name", GRAPHS)
def test_golden_kernels(name):
    plan, texts = plan_of(golden_graph(name)), committed(name, "ascend")
    ones = {size.name: 1 for size in plan.sizes}
    # Long along each size in turn, so that every loop has several trips and a ragged last one.
    long = 2**20 // max(buffer.type.numel.evaluate(ones) for buffer in plan.inputs) | 3
    runs = [ones | {size: long} for size in ones] + [ones]
    for kernel in plan.kernels:
        assert spare_syncs(kernel, texts[f"{kernel.name}.cpp"], runs) == []


@pytest.mark.parametrize("dtype", ["bf16", "f32", "i8"])
def test_cube_kernels(dtype):
    plan = plan_of(graph_of(f"{dtype}[k, m]; {dtype}[k, n]", lambda a, b: a.T @ b))
    runs = [{"m": 150, "k": 600, "n": 150}, {"m": 400, "k": 0, "n": 20}]
    for kernel, source in zip(plan.kernels, TARGET.emit(plan).kernels, strict=True):
        assert spare_syncs(kernel, source.text, runs) == []


def test_a_spare_barrier_or_flag_is_found():
    plan = plan_of(graph_of("f32[5000]", lambda x: x.exp()))
    (source,) = TARGET.emit(plan).kernels
    spare = "PipeBarrier<PIPE_V>();\nSetFlag<HardEvent::V_S>(0);\nWaitFlag<HardEvent::V_S>(0);\n"
    text = source.text.replace("        Exp(", f"{spare}Exp(")
    assert len(spare_syncs(plan.kernels[0], text, [{}])) == 2
