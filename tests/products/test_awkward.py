"""Products that meet a corner of the scheduler or of the hardware, and extreme values."""

import math

import numpy as np
import pytest
from differential.schedules import any_product_plan
from products.cases import DESCRIPTOR_CASES
from products.checks import assert_compiles, graph_of, matrix_plan, target_for
from support import assert_right

from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation

each_path = pytest.mark.parametrize("arch", ["sm_90", "sm_80", "gfx942"])
GRAPHS = {
    "a slot read by work with no rows": (
        lambda x, w, scale: x @ (w * scale),
        ["f16[64, 1024]", "f16[1024, 64]", "f16[1024, 64]"],
    ),
    "a position without its extreme": (
        lambda x, w: x.linear(w).argmin(-1),
        ["f32[70, 16]", "f32[n, 16]"],
    ),
    "a maximum beside a looped product": (
        lambda x, w: ((x.softmax(-1) @ w).max(-1), x.max(-1)),
        ["bf16[70, n]", "bf16[n, 520]"],
    ),
    "a held depth that is empty": (
        lambda x, w: x[:64].T @ w[:64],
        ["bf16[none, 64]", "bf16[none, 64]"],
    ),
    "a last band of rows that is short": (lambda x, w: x @ w, ["f16[2400, 32]", "f16[32, 520]"]),
}


@each_path
@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(name, arch):
    graph, target = graph_of(GRAPHS[name][0], *GRAPHS[name][1]), target_for(arch)
    inputs = random_inputs(graph, {"n": 300, "none": 0})
    for plan in (any_product_plan(graph, target, seed) for seed in (1, 2)):
        assert_right(graph, inputs, Simulation(plan, target).run(inputs))


@each_path
@pytest.mark.parametrize("name", DESCRIPTOR_CASES)
def test_boxes_keep_to_their_elements(name, arch):
    case, target = DESCRIPTOR_CASES[name], target_for(arch)
    inputs = case.inputs()
    case.assert_answers(Simulation(matrix_plan(case.graph(inputs), target), target).run(inputs))


@pytest.mark.parametrize(
    ("function", "types"),
    [
        (lambda x, w: x.linear(w).cast("f32").softmax(-1), ["i8[65536, 128]", "i8[256, 128]"]),
        (lambda x, w: x @ w, ["bf16[4096, 264]", "bf16[264, n]"]),
        (lambda x, w: x.cast("f32") @ w.cast("f32"), ["f16[4096, 512]", "bf16[512, 512]"]),
        (lambda q, k, v: (q @ k.mT).softmax(-1) @ v, ["f32[64, 1024, 64]"] * 3),
    ],
    ids=["wide bytes", "unaligned rows", "staged f32", "f32 chain"],
)
def test_tiles_that_the_hardware_can_take(function, types):
    target = target_for("sm_90")
    for resources in assert_compiles(matrix_plan(graph_of(function, *types), target), target):
        assert resources["spilled_bytes"] <= 256


def _set(array, index, value):
    array[index] = value


LOWEST = np.finfo(np.float32).min
# Each changes q, k, v or the bias.
EXTREMES = {
    "rows of the lowest float": lambda q, k, v, bias: _set(bias, np.s_[:9], LOWEST),
    "first tiles of the lowest float": lambda q, k, v, bias: _set(bias, np.s_[:, :270], LOWEST),
    "masked rows": lambda q, k, v, bias: _set(bias, np.s_[3:70], -math.inf),
    "masked first tiles": lambda q, k, v, bias: _set(bias, np.s_[:, :270], -math.inf),
    "an infinite score": lambda q, k, v, bias: _set(bias, np.s_[5, 200], math.inf),
    "a NaN in a query": lambda q, k, v, bias: _set(q, np.s_[5, 0], math.nan),
    "a NaN in a value": lambda q, k, v, bias: _set(v, np.s_[290, 3], math.nan),
    "scores that keep rising": lambda q, k, v, bias: _set(bias, ..., np.arange(600) * 64),
    "huge scores": lambda q, k, v, bias: _set(bias, ..., bias * 1e30),
    "values near f16's largest": lambda q, k, v, bias: _set(v, ..., 60000),
}


@pytest.mark.parametrize("phases", [1, 2], ids=["whole", "split"])
@pytest.mark.parametrize("name", EXTREMES)
def test_a_running_softmax_meets(name, phases):
    def attention(q, k, v, bias):
        return (q.matmul(k.T, out_dtype="f32") / 4 + bias).softmax(-1).cast("f16") @ v

    graph = graph_of(attention, "f16[75, 32]", "f16[n, 32]", "f16[n, 32]", "f32[75, n]")
    target, inputs = target_for("sm_90"), random_inputs(graph, {"n": 600})
    EXTREMES[name](*inputs)
    plan = matrix_plan(graph, target, lambda ways: min(ways, key=lambda w: len(w.phases) != phases))
    assert len(plan.kernels) == phases
    assert_right(graph, inputs, Simulation(plan, target).run(inputs))
