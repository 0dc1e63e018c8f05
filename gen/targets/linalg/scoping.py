"""Renames values that would hide another, which MLIR forbids.

Each structured op has its own scope, and so they share names freely. One that lowers to no loop
spills its values into the block around it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ....ir.expr import Expr
from ....ir.names import Namer
from .program import (
    Apply,
    Carry,
    Choice,
    Compute,
    For,
    Function,
    If,
    Load,
    Place,
    Statement,
    Store,
    Value,
    defined_names,
)


def unshadow(function: Function) -> Function:
    """For the affine form."""
    return replace(function, body=_Scope(Namer(defined_names(function)), {}).block(function.body))


class _Scope:
    def __init__(self, names: Namer, visible: dict[str, str]) -> None:
        self._names = Namer(within=names)
        self._visible = dict(visible)

    def block(self, body: Sequence[Statement]) -> tuple[Statement, ...]:
        return tuple(map(self._statement, body))

    def _define(self, value: Value) -> Value:
        hides = value.name in self._visible
        self._visible[value.name] = self._names.unique(value.name) if hides else value.name
        return self._use(value)

    def _use(self, value: Value) -> Value:
        name = self._visible.get(value.name, value.name)
        return value if value.literal else replace(value, name=name)

    def _expressions(self, expressions: Iterable[Expr]) -> tuple[Expr, ...]:
        return tuple(expr.substitute(self._visible) for expr in expressions)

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
        inner = _Scope(self._names, self._visible)
        op = replace(op, margins=self._expressions(op.margins), body=inner.block(op.body))
        if op.choice is None:
            return op
        arms = inner._use(op.choice.taken), self._use(op.choice.otherwise)
        return replace(op, choice=Choice(self._define(op.choice.result), *arms))

    def _loop(self, op: For) -> For:
        inner = _Scope(self._names, self._visible)
        entering = [(inner._define(c.inside), self._use(c.initial)) for c in op.carries]
        body = inner.block(op.body)
        carries = tuple(
            Carry(inside, initial, inner._use(carry.next), self._define(carry.result))
            for (inside, initial), carry in zip(entering, op.carries, strict=True)
        )
        return replace(op, body=body, carries=carries)
