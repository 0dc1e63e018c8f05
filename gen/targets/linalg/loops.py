"""Lowers the linalg form to the affine form: each structured op becomes one loop nest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ....ir.marks import mark_reduction
from .marking import find_combiner, with_marks
from .program import (
    Carry,
    Compute,
    For,
    Function,
    Generic,
    Load,
    Output,
    Range,
    Statement,
    Store,
    Value,
    commented,
    rewrite,
    walk,
)
from .scoping import join_scopes


def to_loops(function: Function) -> Function:
    """Marks move with their ops, and still count iterators until they are refreshed."""
    return join_scopes(replace(function, body=rewrite(function.body, _lower)))


def _lower(statement: Statement) -> Sequence[Statement]:
    if not isinstance(statement, Generic):
        return [statement]
    iterators = [i for i in statement.iterators if i.name == i.axis or i.reduces]
    outputs = statement.outputs
    body: list[Statement] = [*statement.inputs, *_mark_carries(statement)]
    read = {v for op in walk(body) if isinstance(op, Compute) for v in op.operands}
    read.update(output.yielded for output in outputs)
    # While the innermost loops reduce, the accumulators stay in registers.
    while iterators and iterators[-1].reduces:
        iterator = iterators.pop()
        carries = tuple(_carry(output, iterator) for output in outputs)
        body = [_loop(iterator, body, carries)]
        outputs = tuple(
            Output(output.place, carry.initial, carry.result)
            for output, carry in zip(outputs, carries, strict=True)
        )
        read.update(carry.initial for carry in carries)
    body = [
        *(Load(output.argument, output.place) for output in outputs if output.argument in read),
        *body,
        *(Store(output.yielded, output.place) for output in outputs),
    ]
    for iterator in reversed(iterators):
        body = [_loop(iterator, body)]
    return commented(statement.comment, body)


def _loop(iterator: Range, body: list[Statement], carries: tuple[Carry, ...] = ()) -> For:
    return For(iterator.name, iterator.start, iterator.stops, tuple(body), carries=carries)


def _carry(output: Output, iterator: Range) -> Carry:
    stem, type = output.argument.name.partition(".")[0], output.argument.type
    initial, result = (
        Value(f"{stem}.{when}_{iterator.name}", type) for when in ("before", "after")
    )
    return Carry(output.argument, initial, output.yielded, result)


def _mark_carries(generic: Generic) -> tuple[Statement, ...]:
    """An op that adds each tile into lanes reduces only as part of the loop around it."""
    mark = mark_reduction([iterator.is_carried for iterator in generic.iterators])
    if mark is None:
        return generic.body
    combiners = (find_combiner(generic.body, o.argument, o.yielded) for o in generic.outputs)
    return with_marks(generic.body, {id(op): mark for op in combiners if op})
