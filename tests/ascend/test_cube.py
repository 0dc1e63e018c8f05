"""Matrix products on the cube unit: right, and free of races, on the CPU model."""

import itertools

import numpy as np
import pytest
from ascend.graphs import TARGET, graph_of, plan_of, random_inputs, simulation_of
from support import assert_right

from codegen.gen.targets import find_target
from codegen.gen.targets.ascend.checking import check_kernel


def texts(graph):
    return [kernel.text for kernel in TARGET.emit(plan_of(graph)).kernels]


def assert_runs_on_cube(graph, *sizes):
    assert any("Mmad(" in text for text in texts(graph))
    simulation = simulation_of(graph)
    for size in sizes or [{}]:
        inputs = random_inputs(graph, **size)
        assert_right(graph, inputs, simulation.run(inputs))


def every_layout(a, at, b, bt):
    return [x @ y for x, y in itertools.product((a, at.T), (b, bt.T))]


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "i8"])
def test_every_type_and_layout_at_ragged_sizes(dtype):
    m, k, n = 145, 275 if dtype != "i8" else 595, 135
    types = "; ".join(f"{dtype}{shape}" for shape in ([m, k], [k, m], [k, n], [n, k]))
    graph = graph_of(types, every_layout)
    assert all("Mmad(" in text for text in texts(graph))
    assert_runs_on_cube(graph)


@pytest.mark.parametrize("dtype", ["bf16", "f32", "i8"])
def test_one_kernel_serves_every_size(dtype):
    graph = graph_of(
        f"{dtype}[m, k]; {dtype}[k, m]; {dtype}[k, n]; {dtype}[n, k]",
        lambda a, at, b, bt: [a @ b, at.T @ bt.T],
    )
    shapes = [(1, 1, 1), (1, 300, 40), (5, 0, 7), (0, 5, 7), (129, 17, 260), (33, 530, 2)]
    assert_runs_on_cube(graph, *(dict(zip("mkn", shape, strict=True)) for shape in shapes))


CASES = {
    "batches": ("f16[3, 2, 70, 90]; f16[2, 90, 50]", lambda a, b: a @ b),
    "heads": (
        "bf16[70, 3, 64]; bf16[90, 3, 64]",
        lambda q, k: q.einsum(k, equation="qhd,khd->hqk"),
    ),
    "two summed axes": (
        "f16[100, 3, 70]; f16[3, 90, 70]",
        lambda a, b: a.einsum(b, equation="mhk,hnk->mn"),
    ),
    "f32 result": ("bf16[100, 64]; bf16[64, 100]", lambda a, b: a.matmul(b, out_dtype="f32")),
    "slices": ("f16[100, 200]; f16[300, 130]", lambda a, b: a[3::2, 5:135] @ b[1:].T),
    "flipped rows": ("f16[100, 128]; f16[128, 90]", lambda a, b: a.flip(0) @ b),
    "long rows": ("bf16[20, 70000]; bf16[24, 70000]", lambda a, b: a @ b.T),
    "long depth": ("f16[64, 9001]; f16[9001, 48]", lambda a, b: a @ b),
    "work around it": (
        "bf16[100, 96]; bf16[80, 96]; bf16[80]",
        lambda x, w, b: x.tanh().linear(w, b).softmax(),
    ),
    "padded operand": (
        "f16[200, 120]; f16[128, 200]",
        lambda a, b: a.pad(pad_width=[[0, 0], [3, 5]]) @ b,
    ),
    "gathered rows": ("f16[101, 128]; i64[200]; f16[128, 200]", lambda a, at, b: a.take(at) @ b),
    "transposed result": ("f16[70, 90]; f16[90, 150]", lambda a, b: (a @ b).T),
}


@pytest.mark.parametrize("name", CASES)
def test_products(name):
    assert_runs_on_cube(graph_of(*CASES[name]))


def test_rows_too_far_apart_at_run_time_are_copied_one_by_one():
    graph = graph_of("f16[20, k]; f16[24, k]", lambda a, b: a @ b.T)
    assert_runs_on_cube(graph, {"k": 65535}, {"k": 65536})


@pytest.mark.parametrize(("dtype", "step"), [("u8", 1), ("i32", 1), ("i64", 1), ("f16", 2)])
def test_types_and_strides_that_the_cube_lacks_run_on_the_vector_unit(dtype, step):
    graph = graph_of(f"{dtype}[9, {20 * step}]; {dtype}[20, 11]", lambda a, b: a[:, ::step] @ b)
    assert not any("Mmad" in text for text in texts(graph))
    inputs = random_inputs(graph)
    assert_right(graph, inputs, simulation_of(graph).run(inputs))


def test_padding_does_not_spread_infinities():
    graph = graph_of("f16[130, 300]; f16[300, 130]", lambda a, b: a @ b)
    a, b = np.ones((130, 300), "f2"), np.ones((300, 130), "f2")
    a[7, 100] = np.inf  # It is still in L1 when the short last step comes in.
    (product,) = simulation_of(graph).run([a, b])
    assert np.isinf(product[7]).all()
    assert (np.delete(product, 7, 0) == 300).all()


@pytest.mark.parametrize(("arch", "cores"), [("910B1", "24"), ("910B4", "20")])
def test_a_large_product_is_double_buffered_at_every_level(arch, cores):
    plan = plan_of(graph_of("bf16[4096, 4096]; bf16[4096, 4096]", lambda a, b: a @ b.T))
    (source,) = find_target("ascend", arch).emit(plan).kernels
    assert source.grid == cores
    assert source.text.count("_queue, 2, ") == source.text.count("TQue<") == 5
    assert "PIPE_M>" not in source.text
    (compiled,) = check_kernel(plan.kernels[0].name, source.file, source.text)[:1]
    assert compiled.resources == source.options
    assert list(source.options) == ["l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes"]
