"""Lists an area's schedules, says in words what one chose, and finds it again from those words."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

from ...ir.kernel import Section, Store, walk
from ...ir.names import Namer
from ...ir.ops.base import Op
from ..schedule.schedules import Schedule, Scheduled
from ..schedule.search import Scheduler
from ..schedule.terms import Refusal
from ..schedule.trace import Work
from ..twins import structure

Description = list[list[str]]

_MOST_SLOWDOWN = 4  # Against the model's pick. It errs by far less, and slow trials eat the time.


def area_hash(work: Work) -> str:
    """The same in every process, and whatever the values are called."""

    def spell(part: object) -> object:
        return [part.op, part.attributes()] if isinstance(part, Op) else str(part)

    text = json.dumps(structure(work), default=spell, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def describe(schedule: Schedule, work: Work) -> Description:
    return [sorted(_describe(part.section, work) for part in phase) for phase in schedule.phases]


def _describe(section: Section, work: Work) -> str:
    """Axes and outputs go by number, since their names depend on what else was tried."""
    numbers = {axis.name: f"#{number}" for number, axis in enumerate(section.axes)}
    outputs = {buffer: f"output {number}" for number, (_, buffer) in enumerate(work.exports)}
    tiles = (f"{a.role} {a.tile} of {a.extent.substitute(numbers)}" for a in section.axes)
    products = (f"product {numbers[dot.row]} by {numbers[dot.column]}" for dot in section.dots)
    stores = (op for op in walk(section.body) if isinstance(op, Store))
    written = sorted({outputs.get(store.access.buffer, "parts") for store in stores})
    clauses = (", ".join(tiles), *dict.fromkeys(products), f"writes {', '.join(written)}")
    return "; ".join(filter(None, clauses))


def find_schedule(
    wanted: Description, work: Work, scheduler: Scheduler, names: Namer
) -> Schedule | None:
    sections = {section for phase in wanted for section in phase}

    def choose(options: list[Schedule]) -> Schedule:
        found = (o for o in options if all(sections.issuperset(p) for p in describe(o, work)))
        return next(found, options[0])

    for exhaustive in (False, True):  # The short search often has it.
        with suppress(Refusal):
            schedule = replace(scheduler, choose=choose, exhaustive=exhaustive).schedule(
                work, names
            )
            if describe(schedule, work) == wanted:
                return schedule
    return None


def candidates(work: Work, scheduler: Scheduler, names: Namer, most: int) -> list[Schedule]:
    """The cost model's own pick, and then the others in the order that it likes them."""
    found = [scheduler.schedule(work, names)]
    seen = [describe(found[0], work)]
    limit_us = _MOST_SLOWDOWN * found[0].time_us(scheduler.machine)
    for schedule in _variations(work, scheduler, names):
        if schedule.time_us(scheduler.machine) > limit_us:
            continue
        if len(found) < most and (description := describe(schedule, work)) not in seen:
            seen.append(description)
            found.append(schedule)
    return found


def _variations(work: Work, scheduler: Scheduler, names: Namer) -> Iterator[Schedule]:
    """Every nest takes its nth option at once, so the count does not grow with the nests."""
    offers: list[list[Schedule]] = []

    def record(options: list[Schedule]) -> Schedule:
        offers.append(options)
        return options[0]

    best = replace(scheduler, choose=record, exhaustive=True).schedule(work, names)
    yield best
    # A nest's choice is made after those within its split, and takes in their sections.
    outer: list[list[Schedule]] = []
    inner: list[list[Schedule]] = []
    for options in reversed(offers):
        if _parts(options[0]) <= _parts(best):
            for level in (outer, inner):
                if all(_parts(options[0]).isdisjoint(_parts(other[0])) for other in level):
                    level.append(options)
                    break
    for rank in range(1, max(map(len, outer + inner), default=0)):
        for level in (outer, inner):
            schedule = best
            for options in (options for options in level if rank < len(options)):
                schedule = _swapped(schedule, options[0], options[rank])
            yield schedule


def _parts(schedule: Schedule) -> set[int]:
    return {id(part) for phase in schedule.phases for part in phase}


def _swapped(whole: Schedule, old: Schedule, new: Schedule) -> Schedule:
    gone = _parts(old)
    start = next(n for n, phase in enumerate(whole.phases) if gone.intersection(map(id, phase)))
    added: Sequence[tuple[Scheduled, ...]] = [*[()] * start, *new.phases]
    phases = (
        (*(part for part in ours if id(part) not in gone), *theirs)
        for ours, theirs in zip_longest(whole.phases, added, fillvalue=())
    )
    kept = (buffer for buffer in whole.scratch if buffer not in old.scratch)
    return Schedule(tuple(filter(None, phases)), (*kept, *new.scratch))
