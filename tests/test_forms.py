"""Rows in pieces and flattened odd rows: each is right, and shows in the kernel."""

import math

import numpy as np
import pytest
from support import assert_right

import codegen
from codegen.gen.pipeline import lower
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target
from codegen.gen.targets.triton.layouts import coalesced, within_warps
from codegen.ir.kernel import Store, walk


def sections(schedule):
    return [part.section for phase in schedule.phases for part in phase]


def in_pieces(section):
    return any(axis.pieces > 1 for axis in section.axes)


def stored(section):
    return {op.access.buffer for op in walk(section.body) if isinstance(op, Store)}


def is_flat(section):
    return len(section.axes) == 1


def check(graph, target_name, is_wanted, inputs=None, sizes=None):
    """Runs the cheapest schedule whose sections are all of the wanted form."""

    def choose(options):
        return next((o for o in options if all(map(is_wanted, sections(o)))), options[0])

    target = find_target(target_name)
    plan = lower(graph, target, scheduler=Scheduler(target.machine, target.fits, choose)).plan
    assert all(is_wanted(section) for kernel in plan.kernels for section in kernel.sections)
    inputs = inputs or random_inputs(graph, sizes or {}, 0)
    assert_right(graph, inputs, Simulation(plan, target).run(inputs))


@pytest.mark.parametrize("target", ["nvidia", "amd"])
@pytest.mark.parametrize("width", [160, 577, 768, 1025, 2880, 5120])
def test_a_row_in_pieces_counts_each_element_once(target, width):
    builder = codegen.Builder()
    x, w = builder.input("x", f"f32[rows, {width}]"), builder.input("w", f"f32[{width}]")
    # A lane past the end must not win a minimum, a maximum or a position, nor add to a sum.
    graph = builder.build(
        x.layer_norm(w), (x * w).softmax(), (x.abs() + 1).min(axis=1), x.argmax(axis=1)
    )
    check(graph, target, in_pieces, sizes={"rows": 5})


def test_a_gather_in_the_last_piece_stays_inside_its_table():
    builder = codegen.Builder()
    table, ids = builder.input("table", "f32[rows, 50]"), builder.input("ids", "i64[rows, 150]")
    graph = builder.build(table.gather(ids, axis=1).softmax())
    generator = np.random.default_rng(0)
    inputs = [generator.normal(size=(7, 50)).astype("f4"), generator.integers(50, size=(7, 150))]
    check(graph, "nvidia", in_pieces, inputs)


def test_a_long_row_is_reduced_apart_from_the_column_sums():
    builder = codegen.Builder()
    x = builder.input("x", "bf16[rows, 12288]")
    f = x.cast("f32")
    graph = builder.build(f - f.mean(axis=1, keepdims=True), f.sum(axis=0), f.square().sum(axis=0))
    check(graph, "nvidia", lambda section: len(stored(section)) < 3, sizes={"rows": 21})


@pytest.mark.parametrize("rows", [4000, 4001, "rows"])
def test_odd_rows_are_walked_as_one(rows):
    builder = codegen.Builder()
    x = builder.input("x", f"bf16[{rows}, 301]")
    y = x * builder.input("scale", f"f32[{rows}, 1]") + builder.input("bias", "bf16[301]")
    check(builder.build(y), "nvidia", is_flat, sizes={"rows": 13} if rows == "rows" else {})


@pytest.mark.parametrize("warp_size", [32, 64])
@pytest.mark.parametrize("shape", [(16, 128), (4, 512), (64, 64), (16, 512)])
def test_columns_that_cross_warps_move_to_where_none_does(shape, warp_size):
    layout = coalesced(shape, 1, 8, math.prod(shape) // (8 * warp_size), warp_size, [False] * 2)
    moved = within_warps(layout, shape, [0])
    assert layout.warps[0] > 1 and moved.warps == (1, math.prod(layout.warps))
    assert math.prod(moved.threads_per_warp) == warp_size
    assert within_warps(layout, shape, [1]) is None


def test_a_row_with_three_passes_is_prefetched_and_compiles():
    builder = codegen.Builder()
    x = builder.input("x", "bf16[4096, 50008]").cast("f32")
    y = x / x.abs().max(axis=1, keepdims=True)
    bundle = codegen.emit(builder.build(y / y.tanh().sum(axis=1, keepdims=True)), "nvidia")
    assert "".join(bundle.files.values()).count("prefetch") >= 2
    assert len(codegen.check(bundle)) == len(bundle.kernels)


def test_a_large_tile_is_divided_exactly_by_a_shared_value():
    builder = codegen.Builder()
    x = builder.input("x", "f32[6, 8192]")
    graph = builder.build(x / builder.input("scale", "f32[6, 1]"), x.max(axis=1))
    assert "selp.f32" in "".join(codegen.emit(graph, "nvidia").files.values())
    values = np.random.default_rng(0).normal(size=(6, 8192)).astype("f4")
    values[:, :4] = [0, -0.0, np.inf, np.nan]
    scales = np.array([[3], [-7e-39], [1e30], [0], [np.inf], [np.nan]], "f4")
    quotients, _ = codegen.simulate(graph, "nvidia")(values, scales)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(quotients, values / scales)


@pytest.mark.parametrize(("width", "hints"), [(50257, 2), (65536, 0)])
def test_a_long_row_is_prefetched_only_if_it_starts_within_a_line(width, hints):
    builder = codegen.Builder()
    bundle = codegen.emit(
        builder.build(builder.input("x", f"bf16[4096, {width}]").softmax()), "nvidia"
    )
    assert bundle.files[bundle.kernels[0].file].count("prefetch") == hints
    assert codegen.check(bundle)[0].resources["spilled_bytes"] == 0
