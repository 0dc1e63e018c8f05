"""Products on a real NVIDIA GPU. CODEGEN_RANDOM_GRAPHS says how many for each lowering."""

import pytest
from products.cases import DESCRIPTOR_CASES
from random_graphs import seeds
from random_products import any_product_schedule, random_product, with_mma
from support import assert_right

from codegen.gen.bundle import make_bundle
from codegen.gen.pipeline import lower
from codegen.gen.running.device import find_gpu, load_launcher
from codegen.gen.running.verification import run_on_device
from codegen.gen.targets import find_target

pytestmark = pytest.mark.gpu


def run(graph, inputs, lowering, seed=None):
    """With no seed, under the schedule that the cost model picks."""
    target = find_target("nvidia", find_gpu("nvidia"))
    target = with_mma(target) if lowering == "mma" else target
    plan = lower(graph, target).plan if seed is None else any_product_schedule(graph, target, seed)
    return run_on_device(load_launcher(make_bundle(plan, target)), inputs)


@pytest.mark.parametrize(
    ("lowering", "seed"),
    [*(("native", seed) for seed in seeds(44)), *(("mma", 1000 + seed) for seed in seeds(20))],
)
def test_random_products(lowering, seed):
    graph, inputs = random_product(seed)
    assert_right(graph, inputs, run(graph, inputs, lowering, seed if seed % 4 else None))


@pytest.mark.parametrize("lowering", ["native", "mma"])
@pytest.mark.parametrize("name", DESCRIPTOR_CASES)
def test_boxes_keep_to_their_elements(name, lowering):
    case = DESCRIPTOR_CASES[name]
    inputs = case.inputs()
    case.assert_answers(run(case.graph(inputs), inputs, lowering, seed=0))
