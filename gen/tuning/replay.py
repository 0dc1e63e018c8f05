"""Gives a graph's areas the schedules that a tuning file has for them."""

from __future__ import annotations

import warnings

from ...ir.names import Namer
from ..schedule.schedules import Schedule
from ..schedule.search import Scheduler
from ..schedule.trace import Work
from .choices import area_hash, find_schedule
from .file import Tuning, TuningSource, TuningWarning


class Replay:
    def __init__(self, source: TuningSource, graph: str, arch: str) -> None:
        tuning = source if isinstance(source, Tuning) else Tuning.read(source)
        self._label = "the tuning" if isinstance(source, Tuning) else str(source)
        self._graph = graph
        self._arch = arch
        self._entries = {entry.area: entry for entry in tuning.entries if entry.arch == arch}
        self._used: set[str] = set()

    def schedule(self, work: Work, scheduler: Scheduler, names: Namer) -> Schedule | None:
        if (entry := self._entries.get(area_hash(work))) is None:
            return None
        self._used.add(entry.area)
        schedule = find_schedule(entry.schedule, work, scheduler, names)
        if schedule is None:
            self._warn(f"the schedule for {entry.subject} is not one that this release offers")
        return schedule

    def warn_of_unused(self) -> None:
        """A file may serve several graphs, so the others' entries are no cause."""
        ours = [entry for entry in self._entries.values() if entry.graph == self._graph]
        if not ours and not self._used:
            self._warn(f"no entry is for {self._graph} on {self._arch}")
        for entry in ours:
            if entry.area not in self._used:
                self._warn(
                    f"the entry for {entry.subject} matches no kernel, since the graph has "
                    "changed or now fuses in another way"
                )

    def _warn(self, cause: str) -> None:
        message = (
            f"{self._label}: {cause}; the cost model chose instead, so run `codegen tune` again"
        )
        warnings.warn(message, TuningWarning, stacklevel=2)
