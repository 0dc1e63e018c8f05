"""Deleting any one barrier or flag pair from a golden kernel makes the model report a race."""

from pathlib import Path

import pytest
from ascend.deletion import MOST_ELEMENTS, spare_syncs
from ascend.graphs import TARGET, graph_of, plan_of
from test_golden import GRAPHS
from test_golden import graph_of as golden_graph


@pytest.mark.parametrize("name", GRAPHS)
def test_golden_kernels(name):
    plan = plan_of(golden_graph(name))  # test_golden.py sees that its text is what is committed.
    ones = {size.name: 1 for size in plan.sizes}

    def is_small(sizes):
        buffers = (*plan.inputs, *plan.scratch, *plan.outputs)
        return all(buffer.type.numel.evaluate(sizes) <= MOST_ELEMENTS for buffer in buffers)

    # Long along each size in turn, so that every loop has several trips and a ragged last one.
    choices = [[ones | {size: 2**bits + 1} for bits in range(14, 0, -1)] for size in ones]
    runs = [next(filter(is_small, sizes)) for sizes in choices] + [ones]
    runs += [run for sizes in choices for run in sizes if not is_small(run)]
    for kernel, source in zip(plan.kernels, TARGET.emit(plan).kernels, strict=True):
        assert spare_syncs(kernel, source.text, runs) == []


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
