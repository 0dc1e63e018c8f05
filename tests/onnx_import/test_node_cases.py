"""ONNX's own node tests, through kernels emitted for NVIDIA and run by the emulator."""

import re

import pytest
from onnx_import.node_cases import Runner, all_cases

from codegen.gen.importers.onnx.rule import RULES


@pytest.fixture(scope="module")
def outcomes():
    runner = Runner("nvidia")
    return [(case, runner.run(case)) for case in all_cases()]


# One test, so that a parallel run does not repeat the work on each worker.
def test_each_case_is_right_or_is_refused_by_name(outcomes):
    assert {case.name: outcome.fault for case, outcome in outcomes if outcome.fault} == {}

    for case, outcome in outcomes:
        graph = case.model.graph
        names = {part.name for part in (*graph.input, *graph.initializer, *graph.node)}
        names |= {name for node in graph.node for name in node.output}
        for line in outcome.refusal.splitlines()[1:] or outcome.refusal.splitlines():
            named = re.match(r"  (?:node|input|initializer) '(.*?)'.*: \w", line)
            assert named and named[1] in names, f"{case.name}: {line}"

    passed = [(case, outcome) for case, outcome in outcomes if not outcome.refusal]
    unbound = [case for case, outcome in passed if not outcome.bound]
    single = [case for case in unbound if "_expanded" not in case.name]
    print(f"{len(passed)} of {len(outcomes)} pass, {len(unbound)} with no input bound,", end=" ")
    print(f"and {len(single)} of those are not the expanded twin of another")
    assert len(passed) >= 1650 and len(unbound) >= 1380 and len(single) >= 900

    # The cases of these two are of older opsets, so test_meaning.py has some of its own.
    exercised = {node.op_type for case, _ in passed for node in case.model.graph.node}
    assert RULES.keys() - exercised == {"Scan", "Scatter"}
