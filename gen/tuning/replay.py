"""Gives a graph's areas the schedules that a tuning file has for them."""

from __future__ import annotations

import warnings
from dataclasses import replace

from ...ir.condition import Condition
from ...ir.names import Namer
from ..schedule.nest import estimate_size
from ..schedule.schedules import Schedule
from ..schedule.search import Scheduler
from ..schedule.trace import Work
from .choices import area_hash, find_schedule
from .file import Entry, Tuning, TuningSource, TuningWarning


class Replay:
    def __init__(self, source: TuningSource, graph: str, arch: str) -> None:
        tuning = source if isinstance(source, Tuning) else Tuning.read(source)
        self._label = "the tuning" if isinstance(source, Tuning) else str(source)
        self._graph = graph
        self._arch = arch
        self._entries = [entry for entry in tuning.entries if entry.arch == arch]
        self._used: list[Entry] = []

    def schedule(
        self, work: Work, when: Condition | None, scheduler: Scheduler, names: Namer
    ) -> Schedule | None:
        """From the last entry that was measured at sizes where this alternative runs."""
        area = area_hash(work)
        entries = [
            entry
            for entry in self._entries
            if entry.area == area
            and (when is None or when.includes(estimate_size(when.size, entry.measured.sizes)))
        ]
        if not entries:
            return None
        self._used += entries
        entry = entries[-1]
        scheduler = replace(scheduler, typical=entry.tiled_for)
        schedule = find_schedule(entry.schedule, work, scheduler, names)
        if schedule is None:
            self._warn(f"the schedule for {entry.subject} is not one that this release offers")
        return schedule

    def warn_of_unused(self) -> None:
        """A file may serve several graphs, so the others' entries are no cause."""
        ours = [entry for entry in self._entries if entry.graph == self._graph]
        if not ours and not self._used:
            self._warn(f"no entry is for {self._graph} on {self._arch}")
        for entry in ours:
            if entry not in self._used:
                self._warn(
                    f"the entry for {entry.subject} matches no kernel, since the graph has "
                    "changed or now fuses in another way"
                )

    def _warn(self, cause: str) -> None:
        message = (
            f"{self._label}: {cause}; the cost model chose instead, so run `codegen tune` again"
        )
        warnings.warn(message, TuningWarning, stacklevel=2)
