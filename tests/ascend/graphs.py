"""Builds small graphs, runs them on the CPU model and compares them with the reference."""

import numpy as np

from codegen.gen.pipeline import lower
from codegen.gen.running.simulation import Simulation
from codegen.gen.targets import find_target
from codegen.ir.builder import Builder
from codegen.ir.reference import evaluate

TARGET = find_target("ascend")
TOLERANCES = {"f32": 2e-6, "f16": 2e-3, "bf16": 2e-2}


def graph_of(types, make):
    builder = Builder()
    results = make(*(builder.input(f"x{n}", text) for n, text in enumerate(types.split(";"))))
    return builder.build(*(results if isinstance(results, tuple | list) else [results]))


def plan_of(graph):
    return lower(graph, TARGET).plan


def simulation_of(graph):
    return Simulation(plan_of(graph), TARGET)


def random_inputs(graph, **sizes):
    generator = np.random.default_rng(0)
    arrays = []
    for name in graph.inputs:
        dtype, shape = graph.types[name].dtype, graph.types[name].concrete_shape(sizes)
        if dtype.is_float:
            values = generator.standard_normal(shape)
        else:
            lowest, highest = dtype.limits
            values = generator.integers(max(lowest, -100), min(highest, 100), shape, endpoint=True)
        arrays.append(np.asarray(values).astype(dtype.numpy))
    return arrays


def assert_matches(graph, arrays, simulation=None):
    results = (simulation or simulation_of(graph)).run(arrays)
    with np.errstate(all="ignore"):
        expected = evaluate(graph, arrays)
    for name, result, wanted in zip(graph.outputs, results, expected, strict=True):
        if tolerance := TOLERANCES.get(graph.types[name].dtype):
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(
                result.astype(float), wanted, tolerance, tolerance * min(scale, 50), err_msg=name
            )
        else:
            np.testing.assert_array_equal(result, wanted, err_msg=name)
