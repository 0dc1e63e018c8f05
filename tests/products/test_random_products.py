"""Random graphs with products. CODEGEN_RANDOM_GRAPHS says how many for each architecture."""

import pytest
from products.checks import GPUS, assert_compiles, graph_of, matrix_plan, target_for
from random_graphs import seeds
from random_products import any_product_schedule, random_product, with_mma
from support import assert_right

from codegen.gen.pipeline import lower
from codegen.gen.running.simulation import Simulation

ARCHITECTURES = (*GPUS, "linalg", "affine")


def case(arch, seed):
    """Each architecture gets graphs of its own. Every third keeps the cost model's schedule."""
    target, unique = target_for(arch), seed + 100_000 * ARCHITECTURES.index(arch)
    graph, inputs = random_product(unique)
    plan = (
        lower(graph, target).plan if seed % 3 == 2 else any_product_schedule(graph, target, unique)
    )
    return graph, inputs, plan, target


@pytest.mark.parametrize(
    ("arch", "seed"),
    [(arch, seed) for arch in ARCHITECTURES for seed in seeds(12 if arch == "sm_90" else 3)],
)
def test_results_are_right(arch, seed):
    graph, inputs, plan, target = case(arch, seed)
    assert_right(graph, inputs, Simulation(plan, target).run(inputs))


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("arch", GPUS)
def test_triton_accepts_them(arch, seed):
    assert_compiles(*case(arch, seed)[2:])


def test_the_gpu_tests_can_run_the_mma_lowering_on_sm_90():
    target = with_mma(target_for("sm_90"))
    plan = matrix_plan(graph_of(lambda x, w: x @ w, "f16[256, 512]", "f16[512, 128]"), target)
    text = target.emit(plan).kernels[0].text
    assert "async_copy_global_to_local" in text and "warp_group_dot" not in text
    assert_compiles(plan, target)
