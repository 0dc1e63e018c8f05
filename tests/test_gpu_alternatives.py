"""Choosing kernels by size, on a real NVIDIA GPU."""

import pytest
import torch
from sized_graphs import GRAPHS, weight_gradient
from support import assert_right

import codegen
from codegen.gen.bundle import make_bundle
from codegen.gen.pipeline import lower
from codegen.gen.running.arrays import to_tensor
from codegen.gen.running.device import find_gpu, load_launcher, start_launcher
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.verification import run_on_device
from codegen.gen.targets import find_target

pytestmark = pytest.mark.gpu


def emitted(graph):
    return codegen.emit(graph, "nvidia", find_gpu("nvidia"), triton="installed")


@pytest.mark.parametrize("name", GRAPHS)
def test_both_sides_of_each_threshold_are_right(name):
    graph = GRAPHS[name]()
    bundle = emitted(graph)
    run = start_launcher(bundle).ready()
    edges = {first for k in bundle.kernels if k.when for first, _ in k.when.ranges}
    for tokens in sorted(n for edge in edges for n in (edge - 1, edge) if 0 <= n < 1100):
        inputs = random_inputs(graph, dict.fromkeys(graph.sizes, 1) | {"tokens": tokens})
        assert_right(graph, inputs, run_on_device(run, inputs))


@pytest.mark.parametrize("name", ["linear", "column_sums", "norm_after_linear"])
def test_every_alternative_is_right_at_one_size(name):
    assert codegen.verify(GRAPHS[name](), "nvidia").is_right


def test_a_kernel_can_first_be_wanted_inside_a_capture():
    graph = GRAPHS["linear"]()
    run = start_launcher(emitted(graph), {"tokens": 4096}).run
    x, w = (to_tensor(array).cuda() for array in random_inputs(graph, {"tokens": 4096}))
    run(x, w)
    with torch.cuda.graph(recording := torch.cuda.CUDAGraph()):
        y = run(x[:16], w)
    recording.replay()
    torch.testing.assert_close(y, (x[:16].float() @ w.float()).to(y.dtype), rtol=0.02, atol=0.02)


@pytest.mark.parametrize("tokens", [0, 37, 5001])
def test_a_product_split_along_the_tokens(tokens):
    graph, target = weight_gradient(), find_target("nvidia", find_gpu("nvidia"), triton="installed")
    plan = lower(graph, target).plan.at({"tokens": 100_000})
    inputs = random_inputs(graph, {"tokens": tokens})
    assert_right(graph, inputs, run_on_device(load_launcher(make_bundle(plan, target)), inputs))
