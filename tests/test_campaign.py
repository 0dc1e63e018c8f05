"""A slice of the random campaign, the cases that it has found, and its own parts."""

import json
import sys
from collections import Counter
from contextlib import closing

import campaign
import numpy as np
import pytest
from differential.cases import Case, draw_case, read_case
from differential.checks import CHECKS, run_check
from differential.products import Products
from differential.schedules import plans
from differential.shrinking import shrink
from differential.steps import Steps
from differential.workers import Worker
from support import ROOT
from write_campaign_docs import pages

from codegen import Builder
from codegen.gen.running.accuracy import judge
from codegen.gen.targets import find_target
from codegen.ir.dtypes import DType
from codegen.ir.ops import OPS
from codegen.ir.reference import evaluate

# For each check, how many graphs of random steps, and how many around products.
SLICE = {
    "pytorch": (200, 20),
    "nvidia": (24, 12),
    "amd": (12, 8),
    "triton-nvidia": (2, 3),
    "triton-amd": (2, 3),
    "ascend": (7, 3),
    "linalg": (7, 2),
    "affine": (7, 2),
    "gpu": (30, 40),
}
KEPT = sorted((ROOT / "tests" / "kept").glob("*.yaml"))


def marks(check):
    return [pytest.mark.gpu] * CHECKS[check].needs_gpu


@pytest.mark.parametrize(
    ("name", "kind", "number"),
    [
        pytest.param(name, kind, number, marks=marks(name), id=f"{name}-{kind.__name__}-{number}")
        for name, counts in SLICE.items()
        for kind, count in zip((Steps, Products), counts, strict=True)
        for number in range(count)
    ],
)
def test_random_graphs(name, kind, number):
    check, seed = CHECKS[name], 10_000 * list(SLICE).index(name) + number
    counts = run_check(check, draw_case(seed, check.missing_dtypes, kind), check.arch(seed))
    assert any(counts.values())


def kept_cases():
    for path in KEPT:
        case, notes = read_case(path.read_text(encoding="utf-8"))
        name = notes["check"]
        yield pytest.param(case, name, notes["arch"], marks=marks(name), id=path.stem)


@pytest.mark.parametrize(("case", "name", "arch"), list(kept_cases()))
def test_kept_cases(case, name, arch):
    assert any(run_check(CHECKS[name], case, arch).values())


def test_everything_is_drawn():
    cases = [draw_case(seed, kind=Steps) for seed in range(1200)]
    types = [type for case in cases for type in case.graph.types.values()]
    inputs = [array for case in cases[:200] for array in case.inputs]
    assert {node.op.op for case in cases for node in case.graph.nodes} == OPS.keys()
    assert {type.dtype for type in types} == set(DType)
    assert {type.rank for type in types} >= set(range(6))
    assert {str(size) for type in types for size in type.shape} >= {"0", "1", "257", "n"}
    assert {case.sizes.get("n") for case in cases} >= {0, 1, 37}
    assert any(len(users) > 1 for case in cases for users in case.graph.users.values())
    for is_special in (np.isnan, np.isposinf, np.isneginf):
        assert any(is_special(array.astype(float)).any() for array in inputs)


def test_a_case_survives_its_file():
    for case in map(draw_case, range(40)):
        again, notes = read_case(case.text(check="amd"))
        assert (again.text(), notes) == (case.text(), {"check": "amd"})
        assert [x.tobytes() for x in again.inputs] == [x.tobytes() for x in case.inputs]


def test_schedules_are_all_forced_where_few_and_sampled_where_many():
    def forced(op, type, most):
        builder = Builder()
        case = Case(builder.build(builder.op(op, builder.input("x", type))), {}, "normal", 0)
        return plans(case, find_target("nvidia"), most)

    (default, *others), is_all = forced("sum", "f32[1031]", 8)
    assert not is_all and len(default.kernels) == 1
    assert {len(plan.kernels) for plan in others} == {1, 2}
    few, is_all = forced("exp", "f32[520]", 20)
    assert is_all and 1 < len(few) == len(forced("exp", "f32[520]", 40)[0])


def test_one_wrong_element_is_seen_in_nearly_every_graph():
    """If results were mostly NaN or their bounds loose, the campaign would pass anything."""

    outcomes = Counter()
    for case in (draw_case(seed, kind=Steps) for seed in range(40)):
        eager = zip(evaluate(case.graph, case.inputs), case.graph.outputs, strict=True)
        outputs = [np.array(x, case.graph.types[name].dtype.numpy, order="C") for x, name in eager]
        if outputs[0].size and sum(array.size for array in case.inputs) < 5000:
            last = outputs[0].reshape(-1)[-1:]
            last[:] = 7 if abs(last.astype(float)) < 1 else 0
            outcomes[judge(case.graph, case.inputs, outputs)[0].is_right] += 1
    assert outcomes[False] > 20 and outcomes[True] <= 1


def test_shrinking_keeps_only_what_fails():
    def has_softmax(case):
        return any(node.op.op == "softmax" for node in case.graph.nodes)

    large = next(c for c in map(draw_case, range(200)) if has_softmax(c) and c.graph.nodes[8:])
    small = shrink(large, has_softmax)
    assert [node.op.op for node in small.graph.nodes] == ["softmax"]
    assert [array.size for array in small.inputs] == [1]


def test_a_worker_that_crashes_or_hangs_fails_one_case():
    script = """if True:
        import json, sys, time
        for line in sys.stdin:
            seed = json.loads(line)["seed"]
            if seed == "crash": sys.exit("an error of its own")
            if seed == "hang": time.sleep(1000)
            print('reply: {"status": "passed"}', flush=True)
    """
    with closing(Worker("nvidia", 3, [sys.executable, "-c", script])) as worker:
        causes = [worker.ask(seed=seed).get("cause") for seed in ("crash", 0, "hang", 1)]
    assert causes == ["crash: an error of its own", None, "hang: no answer in 3 s", None]


def test_counts_are_saved_beside_those_of_other_checks(tmp_path):
    saved = tmp_path / "counts.json"
    saved.write_text(json.dumps({"gpu": {"passed": 7}, "amd": {"passed": 7}}))
    assert campaign.main(["amd", "--seeds", "5:8", "--save", str(saved)]) == 0
    counts = json.loads(saved.read_text())
    assert counts["gpu"] == {"passed": 7}
    assert counts["amd"].items() >= {"seeds": "5:8", "passed": 3, "failed": 0}.items()


def test_the_published_counts_are_the_saved_ones():
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale"
