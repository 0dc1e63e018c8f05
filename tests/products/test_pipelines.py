"""Rings and barriers: the emulator finds a step that is missing, and Triton adds what we expect."""

import re
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby, pairwise

import pytest
import triton
from differential.schedules import with_mma
from products.checks import assert_compiles, graph_of, matrix_plan, target_for
from support import ROOT, assert_right, rewritten
from triton.backends.compiler import GPUTarget

import codegen
from codegen.gen.bundle import make_bundle
from codegen.gen.pipeline import lower
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets.triton import target as triton_target

# Deep enough that each slot is used again, and tall enough that each block takes several tiles.
GRAPH = graph_of(lambda x, w: x @ w, "f16[640, 2048]", "f16[2048, 64]")


def run_without(arch, name, monkeypatch, where=lambda op: True, graph=GRAPH):
    def lower_and_spoil(*arguments, lower_plan=triton_target.lower_plan):
        def change(op):
            return None if op.name == name and where(op) else op

        return [replace(f, body=rewritten(f.body, change)) for f in lower_plan(*arguments)]

    monkeypatch.setattr(triton_target, "lower_plan", lower_and_spoil)
    target, inputs = target_for(arch), random_inputs(graph, {})
    plan = matrix_plan(graph, target, lambda ways: min(ways, key=lambda way: len(way.phases)))
    assert_right(graph, inputs, Simulation(plan, target).run(inputs))
    return plan


@pytest.mark.parametrize("arch", ["sm_90", "sm_80"])
def test_an_unspoilt_pipeline_is_right(arch, monkeypatch):
    run_without(arch, None, monkeypatch)


@pytest.mark.parametrize(
    ("barrier", "message"),
    [("full", "is read before its barrier"), ("empty", "may still be read|deadlock")],
)
def test_a_missing_wait_for_a_barrier(barrier, message, monkeypatch):
    with pytest.raises(codegen.CheckError, match=message):
        run_without(
            "sm_90", "ttng.wait_barrier", monkeypatch, lambda op: barrier in op.operands[0].name
        )


@pytest.mark.parametrize(
    ("arch", "name", "message"),
    [
        ("sm_90", "ttng.arrive_barrier", "deadlock: nothing will flip .*empty"),
        ("sm_90", "ttng.barrier_expect", "deadlock: nothing will flip .*full"),
        ("sm_90", "ttng.async_tma_copy_global_to_local", "deadlock: nothing will flip .*full"),
        ("sm_90", "ttng.fence_async_shared", "is stored with no fence"),
        ("sm_90", "ttng.async_tma_store_wait", "is written while it may still be read"),
        ("sm_80", "ttg.async_wait", "is read before its barrier"),
        ("sm_80", "ttg.async_commit_group", "is read before its barrier"),
        ("sm_80", "gpu.barrier", "is read before its barrier"),
    ],
)
def test_a_missing_op(arch, name, message, monkeypatch):
    with pytest.raises(codegen.CheckError, match=message):
        run_without(arch, name, monkeypatch)


@pytest.mark.parametrize("spoilt", [None, "ttng.async_tma_store_wait"])
def test_a_result_leaves_through_the_slot_of_its_residual(spoilt, monkeypatch):
    graph = graph_of(lambda x, w, r: x @ w + r, "f16[600, 2048]", "f16[2048, 72]", "f16[600, 72]")
    with pytest.raises(codegen.CheckError, match="may still be read") if spoilt else nullcontext():
        plan = run_without("sm_90", spoilt, monkeypatch, graph=graph)
        assert "leaves through the slot of x2" in str(make_bundle(plan, target_for("sm_90")).files)


@pytest.mark.parametrize("depth", ["1001", "k"])
def test_operands_with_odd_rows_are_first_copied_to_aligned_scratch(depth):
    graph = graph_of(lambda x, w: x.linear(w), f"f16[600, {depth}]", f"f16[523, {depth}]")
    target, inputs = target_for("sm_90"), random_inputs(graph, {"k": 77} if depth == "k" else {})
    plan = lower(graph, target).plan
    assert "%x0_aligned.map" in str(make_bundle(plan, target).files)
    assert_right(graph, inputs, Simulation(plan, target).run(inputs))


@pytest.mark.parametrize("chained", [False, True])
def test_two_groups_take_turns(chained):
    def function(x, w):
        return x.linear(w).softmax(-1) @ w if chained else x.linear(w).max(-1)

    graph, target = graph_of(function, "f16[300, 32]", "f16[400, 32]"), target_for("sm_90")
    unit = replace(target.machine.matrix, tiles=((128, 64, 128),))
    scheduler = Scheduler(replace(target.machine, cores=1, matrix=unit), target.fits)
    plan, inputs = lower(graph, target, scheduler=scheduler).plan, random_inputs(graph, {})
    assert "wait_barrier %turn" in str(make_bundle(plan, target).files)
    assert_right(graph, inputs, Simulation(plan, target).run(inputs))


def _scaled(x, w, scale):
    """Threads read these slots themselves."""
    return (x * 2) @ (w * scale) + x[:, :128]


@pytest.mark.parametrize(
    "load",
    [
        lambda: codegen.load(ROOT / "examples/linear_gelu.yaml"),
        lambda: codegen.load(ROOT / "examples/attention.py:attention"),
        lambda: graph_of(_scaled, "f16[16384, 512]", "f16[512, 128]", "f16[512, 128]"),
    ],
    ids=["product", "chain", "scaled"],
)
def test_threads_gather_before_one_of_them_frees_a_slot(load, tmp_path):
    """One thread arrives for its group. We write no barrier before that, since Triton adds it."""
    bundle = codegen.emit(load(), "nvidia", "sm_90")
    path = tmp_path / "kernel.ttgir"
    path.write_text(bundle.files[bundle.kernels[-1].file])
    ptx = triton.compile(str(path), target=GPUTarget("cuda", 90, 32)).asm["ptx"]
    # A label is an event too, since a jump to it may come from anywhere.
    events = r"mbarrier\.arrive\.shared|bar\.sync|wgmma\.\w+|ld\.shared|ldmatrix|^\$L__BB\w+:"
    order = re.findall(events, ptx, re.MULTILINE)
    runs = [event for event, _ in groupby(order)]
    assert {before for before, event in pairwise(runs) if "arrive" in event} == {"bar.sync"}


def test_explain_says_why_each_descriptor_has_its_encoding(cli):
    out = cli("explain", ROOT / "examples/linear_gelu.yaml", "--target", "nvidia").out
    reasons = dict(re.findall(r"(\w+)\.map moves boxes of \[[\d, ]+\]: (.*)", out))
    assert reasons.keys() == {"x", "w", "y"}
    for operand in "xw":
        assert "128-byte swizzle, because its load goes straight into a buffer" in reasons[operand]
    assert "the fallback" in reasons["y"]


def test_the_gpu_tests_can_run_the_mma_lowering_on_sm_90():
    target = with_mma(target_for("sm_90"))
    plan = matrix_plan(graph_of(lambda x, w: x @ w, "f16[256, 512]", "f16[512, 128]"), target)
    text = target.emit(plan).kernels[0].text
    assert "async_copy_global_to_local" in text and "warp_group_dot" not in text
    assert_compiles(plan, target)
