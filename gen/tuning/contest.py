"""Finds the fastest right schedule of one area, within a time limit."""

from __future__ import annotations

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch

from ...ir.errors import CheckError, CodegenError
from ...ir.names import Namer
from ..schedule.search import Scheduler
from ..schedule.trace import Work
from .bench import Bench, Function
from .choices import Description, candidates, describe, find_schedule
from .file import Measured
from .trial import area_inputs, area_plan, disagreement, has_nan, spoil

_MOST_SCHEDULES = 16
_FINALISTS = 3  # Timed again, beside the untuned one, since the best of many is partly luck.
_FINAL_ROUNDS = 2
_LEAST_GAIN = 0.01  # Less is noise, and would change the file from run to run.
_COMPILING_SHARE = 0.5  # Of the time that is left once the schedules are listed.


@dataclass
class _Runner:
    schedule: Description
    function: Function
    times: list[float] = field(default_factory=list)

    @property
    def time_us(self) -> float:
        return statistics.median(self.times)

    def outputs(self, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        results = self.function(*inputs)
        return results if isinstance(results, tuple) else (results,)


class Contest:
    def __init__(
        self, work: Work, typical: Mapping[str, int], names: Namer, bench: Bench, seconds: float
    ) -> None:
        self._work = work
        self._names = names
        self._bench = bench
        self._scheduler = Scheduler(bench.target.machine, bench.target.fits, typical=typical)
        self._deadline = time.monotonic() + seconds
        self._longest_timing = 0.0
        self._rejected: list[str] = []

    def run(self, sizes: Sequence[Mapping[str, int]]) -> tuple[Description, Measured]:
        """Schedules are checked at each of the `sizes`, and timed at the last."""
        untuned, *others = self._enter()
        tried = 1 + len(others) + len(self._rejected)
        for bound in sizes:
            inputs, expected = self._case(untuned, bound)
            others = [runner for runner in others if self._is_right(runner, inputs, expected)]
        del expected
        self._time([untuned, *others], inputs)
        finalists = sorted((r for r in others if r.times), key=lambda r: r.time_us)[:_FINALISTS]
        for _ in range(_FINAL_ROUNDS if finalists else 0):
            self._time([*finalists, untuned], inputs)
        faster = (r for r in finalists if r.time_us < (1 - _LEAST_GAIN) * untuned.time_us)
        ranked = sorted(faster, key=lambda runner: runner.time_us)
        winner = next(filter(self._can_be_found, ranked), untuned)
        return winner.schedule, Measured(
            device=self._bench.name,
            sizes=dict(sizes[-1]),
            untuned_us=round(untuned.time_us, 2),
            tuned_us=round(winner.time_us, 2),
            tried=tried,
            rejected=self._rejected,
        )

    def _enter(self) -> list[_Runner]:
        """The untuned schedule comes first."""
        work, start = self._work, time.monotonic()
        schedules = candidates(work, self._scheduler, self._names, _MOST_SCHEDULES)
        self._deadline -= time.monotonic() - start  # Finding the winner again takes as long.
        plans = [area_plan(work, s, self._scheduler.machine, self._names) for s in schedules]
        loaded = self._bench.load(plans, _COMPILING_SHARE * (self._deadline - time.monotonic()))
        if isinstance(loaded[0], CodegenError):  # Nothing can be judged without it.
            loaded[:1] = self._bench.load(plans[:1], None)
        if isinstance(loaded[0], CodegenError):
            raise loaded[0]
        self._rejected += (str(error) for error in loaded if isinstance(error, CodegenError))
        return [
            _Runner(describe(schedule, work), function)
            for schedule, function in zip(schedules, loaded, strict=True)
            if not isinstance(function, CodegenError)
        ]

    def _case(
        self, untuned: _Runner, sizes: Mapping[str, int]
    ) -> tuple[Sequence[torch.Tensor], Sequence[torch.Tensor]]:
        """A root of a negative input can make every result NaN, and then any schedule agrees."""
        for positive in (False, True):
            inputs = area_inputs(self._work, sizes, self._bench.device, positive=positive)
            if not has_nan(expected := untuned.outputs(inputs)):
                break
        return inputs, expected

    def _is_right(
        self, runner: _Runner, inputs: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]
    ) -> bool:
        try:
            outputs = runner.outputs(inputs)
        except (CheckError, RuntimeError) as error:  # The device may refuse to launch it.
            fault: str | None = str(error)
        else:
            fault = disagreement(self._work, expected, outputs)
            spoil(outputs)
        if fault:
            self._rejected.append(f"{runner.schedule}: {fault}")
        return not fault

    def _time(self, runners: Sequence[_Runner], inputs: Sequence[torch.Tensor]) -> None:
        for runner in runners:
            start = time.monotonic()
            if self._longest_timing and start + 2 * self._longest_timing > self._deadline:
                return
            runner.times.append(self._bench.time_us(partial(runner.function, *inputs)))
            self._longest_timing = max(self._longest_timing, time.monotonic() - start, 1e-9)

    def _can_be_found(self, runner: _Runner) -> bool:
        """Two nests that read alike, with different tiles, cannot be told apart in a file."""
        return find_schedule(runner.schedule, self._work, self._scheduler, self._names) is not None
