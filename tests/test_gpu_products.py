"""Products on a real NVIDIA GPU."""

import pytest
from differential.schedules import any_product_plan, with_mma
from products.cases import DESCRIPTOR_CASES

from codegen.gen.bundle import make_bundle
from codegen.gen.running.device import find_gpu, load_launcher
from codegen.gen.running.verification import run_on_device
from codegen.gen.targets import find_target

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("lowering", ["native", "mma"])
@pytest.mark.parametrize("name", DESCRIPTOR_CASES)
def test_boxes_keep_to_their_elements(name, lowering):
    case = DESCRIPTOR_CASES[name]
    inputs = case.inputs()
    target = find_target("nvidia", find_gpu("nvidia"))
    target = with_mma(target) if lowering == "mma" else target
    plan = any_product_plan(case.graph(inputs), target, 0)
    case.assert_answers(run_on_device(load_launcher(make_bundle(plan, target)), inputs))
