"""Random graphs under random schedules. CODEGEN_RANDOM_GRAPHS says how many for each target."""

import pytest
from random_graphs import random_case, seeds
from support import any_schedule, assert_right, simulate_any_schedule

import codegen
from codegen.gen.bundle import make_bundle
from codegen.gen.targets import TARGET_NAMES

# Each target gets graphs of its own.
STRIDE = 100_000


@pytest.mark.parametrize("seed", seeds(12))
@pytest.mark.parametrize("target", TARGET_NAMES)
def test_any_schedule_is_right(target, seed):
    seed += STRIDE * TARGET_NAMES.index(target)
    graph, inputs = random_case(seed)
    assert_right(graph, inputs, simulate_any_schedule(graph, target, seed).run(inputs))


# The other targets' simulators compile the text that they run.
@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("target", ["nvidia", "amd"])
def test_triton_accepts_any_schedule(target, seed):
    seed += STRIDE * TARGET_NAMES.index(target)
    bundle = make_bundle(*any_schedule(random_case(seed)[0], target, seed))
    assert len(codegen.check(bundle)) == len(bundle.kernels)
