"""Reduction marking: which ops combine, along which iterators or loops, in which direction.

See docs/analyses/reduction-marking.md.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ....ir.errors import ArgumentError, GraphError
from ....ir.marks import Direction, Mark, mark_reduction
from .accumulators import Dataflow
from .operator_types import REDUCING, current_spelling
from .program import CASTS, Compute, For, Function, Generic, If, Statement, Value, walk

LOOP_MARK = "reduction"
_LOOP_MARKS = (LOOP_MARK, "reduction_loop")


@dataclass(frozen=True)
class Reduction:
    combiner: str  # The name of the marked op's result.
    mark: Mark
    direction: Direction | None  # In today's loop order; None if no loop around it reduces.


@dataclass(frozen=True)
class Marking:
    function: Function
    reductions: tuple[Reduction, ...]  # In program order.


def mark_reductions(function: Function, form: str = "linalg") -> Marking:
    """Does nothing to a function whose operator type says that it has no reduction."""
    if form not in ("linalg", "affine"):
        raise ArgumentError(f"unknown form {form!r}; choose from linalg, affine")
    operator_type = current_spelling(function.operator_type)
    if operator_type not in REDUCING:
        return Marking(function, ())
    loops: set[int] = set()
    found = list(_in_generics(function) if form == "linalg" else _in_loops(function, loops))
    marks = {id(op): reduction.mark for op, reduction in found}
    body = with_marks(function.body, marks, loops if form == "affine" else None)
    marked = replace(function, body=body, operator_type=operator_type)
    return Marking(marked, tuple(reduction for _, reduction in found))


def find_combiner(body: Sequence[Statement], accumulator: Value, yielded: Value) -> Compute | None:
    """The last op that reads the accumulator, or a cast of it, and feeds the yielded value."""
    ops = [op for op in walk(body) if isinstance(op, Compute)]
    aliases, feeding = {accumulator}, {yielded}
    for op in ops:
        if op.op in CASTS and op.operands[0] in aliases:
            aliases.add(op.result)
    for op in reversed(ops):
        if op.result in feeding:
            if op.op not in CASTS and not aliases.isdisjoint(op.operands):
                return op
            feeding.update(op.operands)
    return None


def _in_generics(function: Function) -> Iterator[tuple[Compute, Reduction]]:
    for generic in walk(function.body):
        if not isinstance(generic, Generic):
            continue
        mark = mark_reduction([iterator.reduces for iterator in generic.iterators])
        if mark is None:
            continue
        for output in generic.outputs:
            op = find_combiner(generic.body, output.argument, output.yielded)
            if op is None:
                raise GraphError(
                    f"{function.name}: {generic.op} reduces into %{output.place.memref.name}, but "
                    f"no op combines %{output.argument.name} into the value that it yields"
                )
            yield op, Reduction(op.result.name, mark, mark.direction)


def _in_loops(function: Function, marked: set[int]) -> Iterator[tuple[Compute, Reduction]]:
    """Adds the reducing loops to `marked`."""
    dataflow = Dataflow(function)
    for site in dataflow.sites:
        op = site.statement
        if not isinstance(op, Compute) or op.mark is None:
            continue
        reducing = dataflow.reducing_loops(site)
        if reducing is None:
            raise GraphError(
                f"{function.name}: %{op.result.name} is marked as a reduction, but none of its "
                "operands is carried by a loop or loaded from where its result is stored"
            )
        marked |= reducing
        now = mark_reduction([id(loop) in reducing for loop in site.loops])
        mark = replace(op.mark, axes=now.axes if now else ())
        yield op, Reduction(op.result.name, mark, now.direction if now else None)


def with_marks(
    body: Sequence[Statement], marks: Mapping[int, Mark], loops: set[int] | None = None
) -> tuple[Statement, ...]:
    """Ops and loops are given by `id`, since equal ones may stand in different places."""
    made: list[Statement] = []
    for old in body:
        new = old
        if isinstance(new, Compute) and id(old) in marks:
            new = replace(new, mark=marks[id(old)])
        if isinstance(new, For) and loops is not None:
            others = (name for name in new.attributes if name not in _LOOP_MARKS)
            new = replace(new, attributes=(*others, *[LOOP_MARK] * (id(old) in loops)))
        if isinstance(new, For | If | Generic):
            new = replace(new, body=with_marks(new.body, marks, loops))
        made.append(new)
    return tuple(made)
