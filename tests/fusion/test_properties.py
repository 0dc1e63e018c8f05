"""What holds for the partition of any graph."""

import math
import os
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from differential.cases import draw_case
from differential.steps import Steps
from fusion.partitions import fused, primitives_of, rules_used, scheduler_of, tangled
from support import ROOT, assert_right

import codegen
from codegen import FusionOptions
from codegen.gen.fusion import recomputing
from codegen.gen.fusion.areas import AreaGraph
from codegen.gen.fusion.dataflow import Dataflow
from codegen.gen.fusion.driver import partition
from codegen.gen.fusion.profit import imports
from codegen.gen.fusion.rules import CLASSIC_RULES, RULES
from codegen.gen.passes.precision import Precision
from codegen.gen.pipeline import lower
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.schedule.search import Scheduler
from codegen.gen.schedule.terms import Refusal
from codegen.gen.schedule.trace import Work
from codegen.gen.targets import find_target
from codegen.ir.kernel import Buffer
from codegen.ir.names import Namer
from codegen.ir.reference import Arithmetic, evaluate_node


def assert_keeps_results(graph, found, inputs):
    """Each area sees only earlier areas' exports, so a cycle or a lost export is a KeyError."""
    given = dict(zip(graph.inputs, inputs, strict=True))
    sizes = {size: given[name].shape[dim] for size, (name, dim) in graph.sizes.items()}

    def run(nodes, values):
        for node in nodes:
            operands = [values[arg] if isinstance(arg, str) else arg for arg in node.args]
            types = graph.operand_types(node)
            values[node.name] = evaluate_node(node, types, operands, sizes, Arithmetic())
        return values

    memory = run((node for node in graph.nodes if node.op.op == "tensor"), dict(given))
    for area in found.areas:
        values = run(area.nodes, dict(memory))
        assert memory.keys().isdisjoint(area.exports)
        memory |= {name: values[name] for name in area.exports}
    expected = run(graph.nodes, given)
    for name in graph.outputs:
        np.testing.assert_array_equal(memory[name], expected[name])


def cases(count, ops, missing_dtypes=()):
    for seed in range(count):
        case = draw_case(seed, missing_dtypes, kind=Steps)
        yield case.graph, case.inputs
        graph = tangled(seed, ops)
        yield graph, random_inputs(graph, {}, seed)


@pytest.mark.parametrize("rules", [CLASSIC_RULES, RULES], ids=["classic", "all"])
@pytest.mark.parametrize("max_ops", [5, 200])
def test_the_rules_give_an_acyclic_partition_that_keeps_results(rules, max_ops):
    for graph, inputs in cases(40, 150):
        found = partition(graph, rules, max_ops=max_ops)
        placed = [node.name for area in found.areas for node in area.nodes]
        assert sorted(placed) == sorted(n.name for n in graph.nodes if n.op.op != "tensor")
        assert max(len(area.nodes) for area in found.areas) <= max_ops
        assert sum(not d.refusal for d in found.decisions) == len(placed) - len(found.areas)
        assert_keeps_results(graph, found, inputs)


@pytest.mark.parametrize(("target", "max_ops"), [("nvidia", 200), ("amd", 6), ("ascend", 12)])
def test_a_targets_partition_is_acyclic_and_keeps_results(target, max_ops):
    for graph, inputs in cases(12, 30, find_target(target).machine.missing_dtypes):
        found = fused(graph, FusionOptions(max_ops=max_ops), target)
        assert_keeps_results(primitives_of(graph, target), found, inputs)


def test_recomputing_keeps_results(monkeypatch):
    """On a machine with slow memory and free launches, where small tensors are worth it."""
    monkeypatch.setattr(recomputing, "_LEAST_BYTES", 0)
    target, recomputed = find_target("nvidia"), 0
    scheduler = Scheduler(replace(target.machine, bytes_per_us=10.0, launch_us=0.0), target.fits)
    for seed in range(15):
        graph = tangled(seed, 30)
        lowered = lower(graph, target, FusionOptions(CLASSIC_RULES), scheduler)
        inputs = random_inputs(graph, {}, seed)
        assert_keeps_results(lowered.primitives, lowered.partition, inputs)
        assert_right(graph, inputs, Simulation(lowered.plan, target)(*inputs))
        recomputed += rules_used(lowered.partition).count("recompute")
    assert recomputed > 10


@pytest.mark.parametrize("seed", range(12))
def test_kernels_are_right_whichever_rules_are_on(seed):
    generator, graph = random.Random(seed), tangled(seed, 30)
    options = FusionOptions(generator.sample(RULES, 7), max_ops=generator.choice([4, 9, 200]))
    inputs = random_inputs(graph, {}, seed)
    assert_right(graph, inputs, codegen.simulate(graph, "nvidia", fusion=options)(*inputs))


def reaches_indirectly(start, goal):
    seen, pending = set(), [area for area in start.consumers if area is not goal]
    while pending:
        seen.add(area := pending.pop())
        pending += area.consumers.keys() - seen
    return goal in seen


def test_the_cycle_check_agrees_with_a_full_search_after_any_merges():
    answers = set()
    for seed in range(30):
        generator, dataflow = random.Random(seed), Dataflow(tangled(seed, 120), copy_views=False)
        areas = AreaGraph(dataflow, dataflow.owned)
        for _ in range(400):
            if len(areas.live) == 1:
                break
            one, other = generator.sample(list(areas.live.values()), 2)
            safe = not reaches_indirectly(one, other) and not reaches_indirectly(other, one)
            assert areas.is_safe(one, other) == safe
            assert (areas.merge(one, other) is not None) == safe
            assert all(a.rank < c.rank for a in areas.live.values() for c in a.consumers)
            answers.add(safe)
    assert answers == {True, False}


def test_partitions_do_not_depend_on_hashing():
    script = """
from fusion.partitions import fused, groups, tangled
from codegen import FusionOptions
from codegen.gen.fusion.driver import partition
for seed in range(4):
    options = FusionOptions(max_ops=9)
    for found in partition(tangled(seed, 150), max_ops=9), fused(tangled(seed, 30), options):
        print(groups(found), found.decisions)
"""

    def run(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=ROOT / "tests", env=environment, text=True)

    assert "Decision" in (first := run("1")) and run("2") == first


def modelled_us(graph, found, scheduler):
    total = 0
    for area in (area for area in found.areas if area.exports):
        names = (*imports(area.nodes), *area.exports)
        buffers = {name: Buffer(name, graph.types[name], name) for name in names}
        exports = [(name, buffers[name]) for name in area.exports]
        try:
            work = Work(graph, area.nodes, exports, buffers, Precision())
            total += scheduler.schedule(work, Namer(graph.sizes)).time_us(scheduler.machine)
        except Refusal:
            return math.inf
    return total


@pytest.mark.parametrize("side", [16, 2048])
def test_what_the_classic_rules_fuse_is_fused_unless_that_is_modelled_slower(side):
    scheduler, fewer = scheduler_of("nvidia"), 0
    for seed in range(20):
        graph = tangled(seed, 14, side)
        primitives = primitives_of(graph)
        classic, found = partition(primitives), fused(graph)
        loaded = {
            (operand, node.name)
            for area in found.areas
            for node in area.nodes
            for operand in set(node.operands).intersection(imports(area.nodes))
        }
        inside = {
            (a.name, b.name) for area in classic.areas for a in area.nodes for b in area.nodes
        }
        if loaded & inside:
            times = [modelled_us(primitives, each, scheduler) for each in (found, classic)]
            assert times[0] <= times[1], (seed, graph)
        fewer += len(found.areas) < len(classic.areas)
    assert fewer > 5
