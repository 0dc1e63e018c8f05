"""Joins the loop nests of a block into one scope of values.

Structured ops share names freely, and pass every result through memory. One that lowers to no loop
spills its values into the block around it, where they must not hide others, and need no buffer.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ....ir.expr import Expr
from ....ir.names import Namer
from .program import (
    Alloc,
    Apply,
    Carry,
    Choice,
    Compute,
    Dealloc,
    For,
    Function,
    If,
    Load,
    MemRef,
    Place,
    Statement,
    Store,
    Value,
    defined_names,
    walk,
)


def join_scopes(function: Function) -> Function:
    """For the affine form."""
    scope = _Scope(Namer(defined_names(function)), dict.fromkeys(_scalars(function)), {})
    return replace(function, body=scope.block(function.body))


def _scalars(function: Function) -> list[MemRef]:
    """Local buffers of one element that just one block writes, so that no loop carries them."""
    statements = list(walk(function.body))
    blocks = [function.body, *(op.body for op in statements if isinstance(op, For | If))]
    writers = Counter(
        memref
        for block in blocks
        for memref in {op.place.memref for op in block if isinstance(op, Store)}
    )
    local = (op.memref for op in statements if isinstance(op, Alloc))
    return [memref for memref in local if not memref.shape and writers[memref] == 1]


class _Scope:
    def __init__(
        self, names: Namer, scalars: dict[MemRef, Value | None], visible: dict[str, Value]
    ) -> None:
        self._names = Namer(within=names)
        self._scalars = scalars  # What each last had stored in it.
        self._visible = dict(visible)

    def block(self, body: Sequence[Statement]) -> tuple[Statement, ...]:
        made: list[Statement] = []
        comment = ""
        for op in body:
            comment = op.comment or comment
            if not self._keeps_in_register(op):
                made.append(replace(self._statement(op), comment=comment))
                comment = ""
        return tuple(made)

    def _keeps_in_register(self, op: Statement) -> bool:
        match op:
            case Alloc() | Dealloc():
                return op.memref in self._scalars
            case Store() if op.place.memref in self._scalars:
                self._scalars[op.place.memref] = self._use(op.value)
                return True
            case Load() if held := self._scalars.get(op.place.memref):
                self._visible[op.result.name] = held
                return True
        return False

    def _inner(self) -> _Scope:
        return _Scope(self._names, self._scalars, self._visible)

    def _define(self, value: Value) -> Value:
        name = self._names.unique(value.name) if value.name in self._visible else value.name
        self._visible[value.name] = replace(value, name=name)
        return self._use(value)

    def _use(self, value: Value) -> Value:
        return value if value.literal else self._visible.get(value.name, value)

    def _expressions(self, expressions: Iterable[Expr]) -> tuple[Expr, ...]:
        return tuple(
            expr.substitute({name: self._use(Value(name)).name for name in expr.symbols})
            for expr in expressions
        )

    def _place(self, place: Place) -> Place:
        return Place(place.memref, self._expressions(place.indices))

    def _statement(self, op: Statement) -> Statement:
        match op:
            case Compute():
                operands = tuple(map(self._use, op.operands))
                return replace(op, operands=operands, result=self._define(op.result))
            case Apply():
                values = self._expressions(op.values)
                return replace(op, values=values, result=self._define(op.result))
            case Load():
                return replace(op, place=self._place(op.place), result=self._define(op.result))
            case Store():
                return replace(op, place=self._place(op.place), value=self._use(op.value))
            case If():
                return self._branch(op)
            case For():
                return self._loop(op)
        return op

    def _branch(self, op: If) -> If:
        inner = self._inner()
        op = replace(op, margins=self._expressions(op.margins), body=inner.block(op.body))
        if op.choice is None:
            return op
        arms = inner._use(op.choice.taken), self._use(op.choice.otherwise)
        return replace(op, choice=Choice(self._define(op.choice.result), *arms))

    def _loop(self, op: For) -> For:
        inner = self._inner()
        entering = [(inner._define(c.inside), self._use(c.initial)) for c in op.carries]
        body = inner.block(op.body)
        carries = tuple(
            Carry(inside, initial, inner._use(carry.next), self._define(carry.result))
            for (inside, initial), carry in zip(entering, op.carries, strict=True)
        )
        return replace(op, body=body, carries=carries)
