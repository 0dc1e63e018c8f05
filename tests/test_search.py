"""The bounded search finds what a full one does, and stays small. It counts, and times nothing."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from codegen import Builder
from codegen.gen.pipeline import lower
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target
from codegen.gen.tuning.choices import describe
from codegen.ir.names import Namer

TARGET = find_target("nvidia")
SCHEDULER = Scheduler(TARGET.machine, TARGET.fits)


def works(function, *types):
    b = Builder()
    graph = b.build(function(*(b.input(f"x{n}", type) for n, type in enumerate(types))))
    return [launch.work for launch in lower(graph, TARGET).distinct_work]


@pytest.mark.parametrize(
    "case",
    [
        (lambda x, w: (x @ w).gelu(), "bf16[512, 768]", "bf16[768, 3072]"),
        (lambda x, w: x @ w, "bf16[64, 16384]", "bf16[16384, 256]"),
        (lambda q, k: (q @ k).softmax() @ k.T, "bf16[512, 64]", "bf16[64, 2048]"),
        (lambda x: x.sum(0), "f32[65536, 64]"),
    ],
)
def test_a_limit_that_the_best_schedule_meets_does_not_lose_it(case):
    for work in works(*case):
        best = replace(SCHEDULER, choose=lambda ways: ways[0]).schedule(work, Namer())
        bounded = SCHEDULER.schedule(work, Namer(), best.time_us(TARGET.machine))
        assert describe(bounded, work) == describe(best, work)


def test_chained_reductions_are_not_split_in_every_way():
    (work,) = works(lambda x: (x.softmax() * 2).softmax(), "f32[2, 1048576]")

    def tilings(**options):
        Scheduler(TARGET.machine, fits := Mock(wraps=TARGET.fits), **options).schedule(
            work, Namer()
        )
        return fits.call_count

    assert 2 * tilings() < tilings(choose=lambda ways: ways[0])
