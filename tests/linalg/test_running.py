"""The emitted MLIR, run by mlir-runner."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_right

import codegen
from codegen import Builder, CheckError
from codegen.gen.pipeline import lower
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target
from codegen.gen.targets.linalg.runner import Runner
from codegen.ir.dtypes import DType
from codegen.ir.kernel import Loop, Role, Store, walk
from codegen.ir.ops.pointwise import DEFINITIONS, Rule

both = pytest.mark.parametrize("target", ["linalg", "affine"])


def graph_of(function, *types):
    builder = Builder("f")
    made = function(*(builder.input(f"x{n}", type) for n, type in enumerate(types)))
    return builder.build(*made if isinstance(made, list) else [made])


def assert_runs(graph, target, **sizes):
    inputs = random_inputs(graph, sizes)
    assert_right(graph, inputs, codegen.simulate(graph, target).run(inputs))


@pytest.mark.parametrize("dtype", ["f32", "i32", "u8"])
def test_every_pointwise_op(dtype):
    def every_op(*operands):
        skipped = {Rule.SELECT, Rule.BITS if dtype == "f32" else Rule.FLOAT}
        return [
            operands[0].builder.op(name, *operands[: definition.arity])
            for name, definition in DEFINITIONS.items()
            if definition.rule not in skipped and (name != "pow" or dtype == "f32")
        ]

    assert_runs(graph_of(every_op, *[f"{dtype}[50]"] * 3), "linalg")


@both
def test_every_cast(target):
    def every_cast(*values):
        positive = [abs(value) if value.dtype.is_float else value for value in values]
        return [value.cast(dtype) for value in positive for dtype in DType]

    assert_runs(graph_of(every_cast, *(f"{dtype}[40]" for dtype in DType)), target)


def test_narrow_floats_round_to_even_and_keep_nan():
    graph = graph_of(lambda x: [x.cast("bf16"), x.cast("f16")], "f32[7]")
    x = np.array([257, 259, 2049, 70000, np.nan, -np.inf, 1e-7], np.float32)
    with np.errstate(over="ignore"):
        for got in codegen.simulate(graph, "affine")(x):
            np.testing.assert_array_equal(got.astype("f4"), x.astype(got.dtype).astype("f4"))


@both
def test_integer_division_never_traps(target):
    graph = graph_of(lambda a, b: [a.trunc_divide(b), a.fmod(b)], "i32[4]", "i32[4]")
    a, b = np.array([[7, -(2**31), -7, 5], [0, -1, 2, -1]], np.int32)
    quotient, rest = codegen.simulate(graph, target)(a, b)
    assert (quotient.tolist(), rest.tolist()) == ([0, -(2**31), -3, -5], [0, 0, -1, 0])


@both
def test_nan_wins_extremes(target):
    graph = graph_of(lambda x: [x.max(1), x.min(1), x.argmax(1)], "f32[2, n]")
    x = np.array([[1, np.nan, 9, np.nan], [5, 7, 7, 0]], np.float32)
    np.testing.assert_array_equal(
        codegen.simulate(graph, target)(x), [[np.nan, 7], [np.nan, 0], [1, 1]]
    )


@both
@pytest.mark.parametrize(("type", "shape"), [("f32[1, n]", (1, 2**21)), ("f32[n, 4]", (2**19, 4))])
def test_long_sums_do_not_drift(target, type, shape):
    axis = int(np.argmax(shape))
    total = codegen.simulate(graph_of(lambda x: x.sum(axis), type), target)
    assert (total(np.full(shape, 0.1, np.float32)) == np.float32(0.1) * max(shape)).all()


def awkward_accesses(x, y, index):
    joined = x.builder.concat(x, y, axis=1)
    return [
        joined.flip(1) + 1,
        joined.reshape([-1]).flip(0)[1::3] * 2,
        x.T.reshape([-1]) + x.reshape([-1]),
        x.gather(index, axis=1).sum(1),
        x.builder.concat(y, y * 2, axis=0).T.softmax(-1),
    ]


@both
def test_guards_divisions_and_gathers(target):
    graph = graph_of(awkward_accesses, "f32[n, m]", "f32[n, 5]", "i64[n, 3]")
    assert_runs(graph, target, n=7, m=9)


@both
def test_one_lowering_serves_every_size(target, monkeypatch, tmp_path):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path))
    graph = graph_of(lambda x: [x.sum(0), x.sum(1), x * 2], "f32[n, m]")
    simulation = codegen.simulate(graph, target)
    for n, m in [(0, 5), (3, 0), (1, 1), (70, 4100)]:
        inputs = random_inputs(graph, {"n": n, "m": m})
        assert_right(graph, inputs, simulation.run(inputs))
    assert len(list((tmp_path / "mlir").iterdir())) == 1


@both
def test_stored_constants_and_scratch(target):
    def function(x):
        table = x.builder.constant(np.arange(12, dtype=np.float32))
        return (x * table).softmax(0).T.reshape([-1]).softmax(0)

    assert_runs(graph_of(function, "f32[n, 12]"), target, n=5)


def scheduled_for_a_small_gpu(graph, choose):
    """Sections with what neither target's own machine asks for."""
    machine = replace(
        find_target("nvidia").machine,
        native_ops=find_target("affine").machine.native_ops,
        cores=8,
        tile_elements=32,
        max_tile_elements=32,
        min_tile_elements=16,
        bytes_per_us=100.0,
        launch_us=0.0,
    )
    scheduler = Scheduler(machine, lambda section: True, choose)
    return lower(graph, find_target("affine"), scheduler=scheduler).plan


@both
def test_split_reductions_with_pinned_axes_and_carries(target):
    graph = graph_of(lambda x: [x.softmax(-1), x.var(-1), x.argmax(-1)], "f32[2, n]")
    plan = scheduled_for_a_small_gpu(graph, lambda ways: max(ways, key=lambda w: len(w.phases)))
    sections = [section for kernel in plan.kernels for section in kernel.sections]
    assert any(a.extent.symbols & s.axis.keys() for s in sections for a in s.axes)
    assert any(isinstance(op, Loop) and op.carries for s in sections for op in walk(s.body))
    inputs = random_inputs(graph, {"n": 1013})
    assert_right(graph, inputs, Simulation(plan, find_target(target)).run(inputs))


@both
def test_stores_by_the_first_block_alone(target):
    def spread(ways):
        return max(ways, key=lambda w: sum(len(p.section.grid) for p in w.phases[0]))

    graph = graph_of(lambda x, y: [x.sum(1), x.sum(1)[:, None] * y], "f32[5, 8]", "f32[5, 100]")
    plan = scheduled_for_a_small_gpu(graph, spread)
    section = plan.kernels[0].sections[0]
    (first,) = [op.first_of for op in walk(section.body) if isinstance(op, Store) and op.first_of]
    assert section.axis[first[0]].role is Role.GRID
    inputs = random_inputs(graph, {})
    assert_right(graph, inputs, Simulation(plan, find_target(target)).run(inputs))


def run_edited(old, new):
    """Runs x + 1 with a fault put into its text."""
    target = find_target("affine")
    plan = lower(graph_of(lambda x: x + 1, "f32[4]"), target).plan
    sources = target.emit(plan)
    (kernel,) = sources.kernels
    edited = replace(sources, kernels=(replace(kernel, text=kernel.text.replace(old, new)),))
    arrays = {buffer.name: np.zeros(4, np.float32) for buffer in (*plan.inputs, *plan.outputs)}
    Runner(plan, edited)(arrays, {})
    return arrays[plan.outputs[0].name]


def test_unwritten_elements_keep_their_poison():
    np.testing.assert_array_equal(run_edited("0 to 4", "0 to 3"), [1, 1, 1, np.nan])


def test_a_write_past_an_output_is_a_fault():
    with pytest.raises(CheckError, match="outside its outputs"):
        run_edited("0 to 4", "0 to 5")


def test_the_host_entry_checks_run_time_sizes():
    target = find_target("linalg")
    plan = lower(graph_of(lambda x, y: x + y, "f32[n]", "f32[n]"), target).plan
    sources = target.emit(plan)
    assert "\"argument 'x1' must be f32[n]\"" in sources.host["host.mlir"]
    refusing = {name: text.replace("cmpi eq", "cmpi ne") for name, text in sources.host.items()}
    arrays = {buffer.name: np.zeros(4, np.float32) for buffer in (*plan.inputs, *plan.outputs)}
    with pytest.raises(CheckError, match="mlir-runner failed"):
        Runner(plan, replace(sources, host=refusing))(arrays, {"n": 4})
