"""Checks a synchronised program without changing it."""

from collections.abc import Iterable

from ..program.statements import (
    Dequeue,
    Enqueue,
    For,
    If,
    Program,
    SetFlag,
    Statement,
    WaitFlag,
)
from .flow import Flow, Hazard
from .outline import Outline

Pending = dict[str, str]  # A flag or a queue, and what was put into it.


def find_faults(program: Program) -> list[str]:
    """Signals that are unpaired on some path, and the first conflict that nothing orders."""
    faults: list[str] = []
    faults += [f"{name} is never awaited" for name in _pending_after(program.body, {}, faults)]

    def report(hazards: list[Hazard]) -> bool:
        first, second = hazards[0].first, hazards[0].second
        faults.append(f"{second.pipe} races with {first.pipe} on {second.region.tensor.name}")
        return False

    Flow(Outline(program)).run(report)
    return faults


def _pending_after(body: Iterable[Statement], before: Pending, faults: list[str]) -> Pending:
    pending = dict(before)
    for statement in body:
        if isinstance(statement, For):
            if _pending_after(statement.body, pending, faults) != pending:
                faults.append(f"the loop over {statement.variable} leaves a signal unpaired")
        elif isinstance(statement, If):
            other = _pending_after(statement.otherwise, pending, faults)
            pending = _pending_after(statement.body, pending, faults)
            if pending != other:
                faults.append("the arms of a branch leave different signals pending")
        elif isinstance(statement, SetFlag | Enqueue):
            name, content = _signal(statement)
            if name in pending:
                faults.append(f"{name} is signalled again before it is awaited")
            pending[name] = content
        elif isinstance(statement, WaitFlag | Dequeue):
            name, content = _signal(statement)
            if pending.pop(name, None) != content:
                faults.append(f"{name} is awaited without its signal")
    return pending


def _signal(statement: SetFlag | WaitFlag | Enqueue | Dequeue) -> tuple[str, str]:
    if isinstance(statement, Enqueue | Dequeue):
        return statement.queue.name, statement.tensor.name
    flag = statement.flag
    return f"flag {flag.number} of {flag.setter}_{flag.waiter}", ""
