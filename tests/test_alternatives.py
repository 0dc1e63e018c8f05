"""Kernels chosen by the run-time sizes. Only speed may depend on the choice."""

import ctypes
import json
import runpy
from functools import cache
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import pytest
import torch
from sized_graphs import GRAPHS, layers, linear, weight_gradient
from support import assert_right

import codegen
from codegen.gen.bundle import make_bundle
from codegen.gen.explain.figures import Figures
from codegen.gen.pipeline import lower
from codegen.gen.running import device, verification
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.targets import find_target
from codegen.gen.workspace import plan_workspaces
from codegen.ir.condition import Condition, either, holds
from codegen.ir.expr import Expr

NVIDIA = find_target("nvidia")


@cache
def plan_of(make, target="nvidia"):
    return lower(make(), find_target(target)).plan


def modelled_us(plan, sizes):
    figures = Figures(NVIDIA.machine, sizes)
    return sum(figures.of_kernel(kernel).time_us for kernel in plan.at(sizes).kernels)


def test_conditions_join_and_print_as_python():
    size = Expr.of("a") * "b"
    low, high = Condition.of(size, [(9, 16), (0, 4), (5, 6)]), Condition.of(size, [(17, None)])
    assert str(low) == "a * b <= 6 or 8 < a * b <= 16"
    assert low.excludes(high) and not low.excludes(Condition.of(size, [(16, None)]))
    for when in (low, high, either([low, high])):
        for a in range(12):
            assert holds(when, {"a": a, "b": 2}) == eval(str(when), {"a": a, "b": 2})
    assert either([low, high, Condition.of(size, [(7, 8)])]) is None


@pytest.mark.parametrize(
    ("name", "target"), [*((name, "nvidia") for name in GRAPHS), ("linear", "amd")]
)
def test_every_alternative_is_right_at_sizes_that_it_is_not_for(name, target):
    graph, plan = GRAPHS[name](), plan_of(GRAPHS[name], target)
    ways = list(plan.each_way())
    assert len(ways) > 1
    assert {k.name for way in ways for k in way.kernels} == {k.name for k in plan.kernels}
    for number, way in enumerate(ways):
        # The first is meant for the fewest tokens, and the last for the most.
        tokens = 19 if number < len(ways) / 2 else 1
        inputs = random_inputs(graph, dict.fromkeys(graph.sizes, 2) | {"tokens": tokens})
        assert_right(graph, inputs, Simulation(way, find_target(target)).run(inputs))


@pytest.mark.parametrize("name", GRAPHS)
def test_at_any_sizes_each_value_is_written_once_before_it_is_read(name):
    plan = plan_of(GRAPHS[name])
    edges = {first for k in plan.kernels if k.when for first, _ in k.when.ranges}
    for tokens in {2**31 - 1, *edges, *(max(0, edge - 1) for edge in edges)}:
        sizes, written = {"tokens": tokens, "batch": 1}, [*plan.inputs]
        placed = {
            buffer
            for when, workspace in plan_workspaces(plan).items()
            for buffer in workspace.offsets
            if holds(when, sizes)
        }
        for kernel in plan.at(sizes).kernels:
            assert set(kernel.reads) <= set(written) and set(kernel.writes).isdisjoint(written)
            written += kernel.writes
        assert set(written) == {*plan.inputs, *plan.outputs, *placed}


@pytest.mark.parametrize("name", ["linear", "long_rows", "norm_after_linear"])
@pytest.mark.parametrize("tokens", [3, 16, 200, 1500, 20000])
def test_the_model_puts_it_near_a_fixed_size(name, tokens):
    fixed = lower(GRAPHS[name](tokens), NVIDIA).plan
    assert modelled_us(plan_of(GRAPHS[name]), {"tokens": tokens}) < 1.15 * modelled_us(fixed, {})


def test_what_one_schedule_serves_has_no_choice():
    b = codegen.Builder("scaled")
    bundle = codegen.emit(b.build(y=b.input("x", "f32[tokens, 256]") * 2), "nvidia")
    assert len(bundle.kernels) == 1 and '"when"' not in bundle.files["manifest.json"]
    for target in ("ascend", "linalg"):
        assert not any(kernel.when for kernel in plan_of(linear, target).kernels)


def test_a_product_split_along_the_tokens_is_fed_by_tma():
    plan = plan_of(weight_gradient).at({"tokens": 100_000})
    first, _ = NVIDIA.emit(plan).kernels
    assert {"dy.map", "x.map"} <= {name for name, _ in first.descriptors}
    for tokens in (0, 37, 700):
        inputs = random_inputs(weight_gradient(), {"tokens": tokens})
        assert_right(weight_gradient(), inputs, Simulation(plan, NVIDIA).run(inputs))


def test_the_first_calls_sizes_say_what_is_compiled_first(monkeypatch):
    bundle, started = make_bundle(plan_of(linear), NVIDIA), []
    monkeypatch.setattr(device, "Build", lambda texts, _: started.append([*texts]) or MagicMock())
    monkeypatch.setattr(device, "_import", lambda _: module)
    module = SimpleNamespace(run=None)
    device.start_launcher(bundle, {"tokens": 100_000})
    assert started == [[k.name for k in plan_of(linear).at({"tokens": 100_000}).kernels]]
    names = [kernel.name for kernel in plan_of(linear).originals]
    module._binary(1)
    assert started[1] == [names[1]]
    assert sorted(name for group in started for name in group) == sorted(names)


def test_layers_share_their_alternatives():
    few, many = (lower(layers(count=count), NVIDIA).plan for count in (5, 8))
    assert len(few.originals) == len(many.originals) < len(few.kernels) < len(many.kernels)


def test_the_manifest_and_explain_say_when_each_kernel_runs(tmp_path):
    codegen.write_bundle(make_bundle(plan_of(linear), NVIDIA), tmp_path)
    written = json.loads((tmp_path / "manifest.json").read_text())["kernels"]
    assert written[0]["when"]["size"] == "tokens" and written[0]["when"]["ranges"][0][0] == 0
    kernels = codegen.read_bundle(tmp_path).kernels
    found = codegen.explain(linear(), "nvidia", sizes={"tokens": 16})
    running = [kernel.name for kernel in kernels if kernel.runs_at({"tokens": 16})]
    assert [kernel.name for kernel in found.kernels] == running
    others = {name for alternative in found.at_other_sizes for name in alternative.kernels}
    assert others == {kernel.name for kernel in kernels} - set(running) != set()
    assert f"runs if  {found.kernels[0].when}" in found.text()


def test_verify_runs_every_alternative_unless_it_is_given_sizes(monkeypatch):
    graph = GRAPHS["column_sums"]()
    last = plan_of(GRAPHS["column_sums"]).kernels[-1].name

    class Faulty(Simulation):
        def run(self, arguments):
            is_faulty = any(k.name == last and not k.when for k in self._plan.kernels)
            return [output + is_faulty for output in super().run(arguments)]

    monkeypatch.setattr(verification, "Simulation", Faulty)
    assert not codegen.verify(graph, "nvidia", simulated=True).is_right
    one = codegen.verify(graph, "nvidia", sizes={"tokens": 3}, simulated=True)
    assert one.is_right and last in one.not_run


@pytest.mark.parametrize("name", ["norm_after_linear", "layers"])
def test_the_launcher_compiles_and_launches_what_the_plan_says(name, tmp_path, monkeypatch):
    """With stand-ins for the driver and the allocator, and tensors that have no memory."""
    plan = plan_of(GRAPHS[name])
    codegen.write_bundle(make_bundle(plan, NVIDIA), tmp_path)
    monkeypatch.setattr(ctypes, "PyDLL", Mock())
    for function in ("_cuda_getDevice", "_cuda_getCurrentRawStream"):
        monkeypatch.setattr(torch._C, function, lambda *_: 0, raising=False)
    run = runpy.run_path(str(tmp_path / "launcher.py"))["run"]
    launched, compiled, allocated = [], set(), []

    def empty(shape, *_):
        allocated.append(shape)
        return SimpleNamespace(shape=shape, data_ptr=lambda: 0)

    def launcher(device, number):
        compiled.add(number)
        return lambda *arguments: launched.append((number, arguments))

    run.__globals__.update(
        _accept=lambda *_: True,
        _empty=empty,
        _binary=compiled.add,
        _launcher=launcher,
        _tensor_map=lambda *_: b"",
        _count_cores=lambda _: 132,
    )
    names, ever = [kernel.name for kernel in plan.originals], set()
    for tokens in (16, 1, 300, 100_000, 17):
        sizes = {"tokens": tokens, "batch": 1}
        inputs = [empty(buffer.type.concrete_shape(sizes)) for buffer in plan.inputs]
        launched.clear(), allocated.clear()
        run(*inputs)
        kernels = plan.at(sizes).kernels
        assert [names[number] for number, _ in launched] == [kernel.name for kernel in kernels]
        assert compiled == (ever := ever | {number for number, _ in launched})
        room = sum(shape[0] for shape in allocated[len(plan.outputs) :])
        assert room <= sum(b.type.nbytes.evaluate(sizes) + 256 for b in plan.at(sizes).scratch)
        for kernel, (_, arguments) in zip(kernels, launched, strict=True):
            pointers = arguments[-len(kernel.buffers) - len(kernel.sizes) :]
            spans = sorted(
                (start, start + buffer.type.nbytes.evaluate(sizes))
                for buffer, start in zip(kernel.buffers, pointers, strict=False)
                if buffer in plan.scratch
            )
            edges = [edge for span in spans for edge in span]
            assert [*edges, room] == sorted([*edges, room])
