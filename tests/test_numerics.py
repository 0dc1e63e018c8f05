"""The awkward cases, simulated on every target."""

import pytest
from numerics_cases import CASES, WIDE_CASES
from support import simulate_any_schedule

import codegen
from codegen.gen.targets import TARGET_NAMES

every_target = pytest.mark.parametrize("target", TARGET_NAMES)


@every_target
@pytest.mark.parametrize("name", CASES)
def test_the_chosen_schedule(name, target):
    case = CASES[name]
    inputs = case.inputs()
    case.assert_answers(codegen.simulate(case.graph(inputs), target).run(inputs))


@every_target
@pytest.mark.parametrize("name", CASES)
def test_another_schedule_with_run_time_rows(name, target):
    case = CASES[name]
    inputs = case.inputs()
    graph = case.graph(inputs, run_time_rows=True)
    seed = TARGET_NAMES.index(target)
    case.assert_answers(simulate_any_schedule(graph, target, seed).run(inputs))


# The other targets' simulators would copy the gigabytes to a child process.
@pytest.mark.parametrize("target", ["nvidia", "amd"])
@pytest.mark.parametrize("run_time_rows", [False, True])
@pytest.mark.parametrize("name", WIDE_CASES)
def test_offsets_beyond_32_bits(name, run_time_rows, target):
    case = WIDE_CASES[name]
    inputs = case.inputs()
    case.assert_answers(codegen.simulate(case.graph(inputs, run_time_rows), target).run(inputs))


@every_target
def test_an_empty_result_needs_no_kernel(target):
    case = CASES["empty argmin"]
    assert not codegen.emit(case.graph(case.inputs()), target).kernels
