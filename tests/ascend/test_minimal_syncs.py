"""Deleting any one barrier or flag pair from a golden kernel makes the model report a race."""

from pathlib import Path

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


# The cube unit's layouts matter to no other target, so their goldens are kept here.
CUBE = {
    "linear_bf16": ("bf16[m, 640]; bf16[256, 640]", lambda x, w: x.linear(w)),
    "transposed_f32": ("f32[k, m]; f32[k, n]", lambda a, b: a.T @ b),
    "transposed_i8": ("i8[k, m]; i8[k, n]", lambda a, b: a.T @ b),
}


@pytest.mark.parametrize("name", CUBE)
def test_golden_cube_kernels(name, pytestconfig):
    plan, file = plan_of(graph_of(*CUBE[name])), Path(__file__).parent / "golden" / f"{name}.cpp"
    (source,) = TARGET.emit(plan).kernels
    if pytestconfig.getoption("--update-golden"):
        file.write_bytes(source.text.encode())
    assert file.read_text() == source.text, (
        f"if that is meant, run pytest {__file__} --update-golden"
    )
    runs = [{"m": 140, "k": 600, "n": 150}, {"m": 400, "k": 0, "n": 20}]
    assert spare_syncs(plan.kernels[0], source.text, runs) == []


def test_a_spare_barrier_or_flag_is_found():
    plan = plan_of(graph_of("f32[5000]", lambda x: x.exp()))
    (source,) = TARGET.emit(plan).kernels
    spare = "PipeBarrier<PIPE_V>();\nSetFlag<HardEvent::V_S>(0);\nWaitFlag<HardEvent::V_S>(0);\n"
    text = source.text.replace("        Exp(", f"{spare}Exp(")
    assert len(spare_syncs(plan.kernels[0], text, [{}])) == 2
