"""Breaks index expressions down until each is one that its statement can hold.

What obeys the affine dialect's rules stays in it. The rest is computed with arith, and its
statement moves to memref or scf.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

from ....ir.expr import ZERO, Call, Expr, Factor, product
from ....ir.names import Namer
from .arithmetic import Arithmetic, constant
from .program import (
    LANE,
    Alloc,
    Apply,
    Compute,
    Dim,
    For,
    Function,
    Generic,
    If,
    Load,
    MemRef,
    Reshape,
    Statement,
    Store,
    Subview,
    Value,
    defined_names,
)

_DIVISIONS = {"floordiv": "trunc_divide", "mod": "fmod"}


def settle_indices(function: Function) -> tuple[Function, frozenset[str]]:
    """The function, and those of its values that are affine symbols."""
    settler = _Settler(function)
    body = settler.block(function.body)
    return replace(function, body=body), frozenset(settler.symbols)


def as_value(expr: Expr) -> Value:
    """`expr` is a constant or a bare name."""
    return Value(str(expr), "index") if expr.symbols else constant(int(expr), "index")


class _Settler(Arithmetic):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.symbols = set(function.sizes)
        self._names = Namer(defined_names(function))
        self._dims: frozenset[str] | None = frozenset()  # None inside a structured op.
        self._known: dict[object, Expr] = {}
        self._aliases: dict[str, Value] = {}
        self._used: set[str] = set()

    def block(self, body: Sequence[Statement]) -> tuple[Statement, ...]:
        outer = self.body, self._known, self._aliases
        self.body, self._known, self._aliases = [], dict(self._known), dict(self._aliases)
        comment = ""
        for statement in body:
            first, comment = len(self.body), statement.comment or comment
            if settled := self._statement(replace(statement, comment="")):
                self.body.append(settled)
            if len(self.body) > first:
                self.body[first], comment = replace(self.body[first], comment=comment), ""
        made = tuple(self.body)
        self.body, self._known, self._aliases = outer
        return made

    def _statement(self, op: Statement) -> Statement | None:
        match op:
            case Apply():
                least = self._value(reduce(Expr.min, op.values), op.result.name)
                self._aliases[op.result.name] = as_value(least)
                return None
            case Compute():
                return replace(
                    op, operands=tuple(self._aliases.get(v.name, v) for v in op.operands)
                )
            case Load() | Store():
                indices = tuple(map(self._affine, op.place.indices))
                if not self._are_valid(indices):
                    stem = f"{op.place.memref.name}.at"
                    indices = tuple(self._value(index, stem) for index in indices)
                    op = replace(op, dialect="memref")
                return replace(op, place=replace(op.place, indices=indices))
            case Subview():
                offsets = tuple(self._value(offset, "offset") for offset in op.offsets)
                return replace(op, memref=self._sized(op.memref), offsets=offsets)
            case Alloc() | Reshape(expands=True):
                return replace(op, memref=self._sized(op.memref))
            case If():
                return self._branch(op)
            case For():
                return self._loop(op)
            case Generic():
                return self._generic(op)
        return op

    def _sized(self, memref: MemRef) -> MemRef:
        return replace(memref, shape=tuple(self._value(size, "size") for size in memref.shape))

    def _branch(self, op: If) -> If:
        margins, condition = tuple(map(self._affine, op.margins)), None
        if not self._are_valid(margins):
            for margin in margins:
                sides = as_value(self._value(margin, "margin")), as_value(ZERO)
                holds = self.apply(self._names.unique("inside"), "greater_equal", *sides)
                if condition:
                    holds = self.apply(
                        self._names.unique("inside"), "bitwise_and", condition, holds
                    )
                condition = holds
        return replace(op, margins=margins, condition=condition, body=self.block(op.body))

    def _loop(self, op: For) -> For:
        start, *stops = map(self._affine, (op.start, *op.stops))
        dims = self._dims
        if dims is not None and self._are_valid((start, *stops)):
            self._dims = dims | {op.variable}
        else:
            start = self._value(start, f"{op.variable}.start")
            stops = [self._value(reduce(Expr.min, stops), f"{op.variable}.stop")]
            op = replace(op, dialect="scf")
        body, self._dims = self.block(op.body), dims
        return replace(op, start=start, stops=tuple(stops), body=body)

    def _generic(self, op: Generic) -> Generic:
        dims, self._dims, self._used = self._dims, None, set()
        body, self._dims = self.block(op.body), dims
        positions: list[Statement] = []
        for dim, iterator in enumerate(op.iterators):
            if iterator.name in self._used:
                position = Value(iterator.name, "index")
                lane = position if iterator.start == 0 else Value(position.name + LANE, "index")
                positions.append(Dim(lane, dim))
                if lane != position:
                    positions.append(Apply(position, (iterator.start + lane.name,)))
        return replace(op, body=(*positions, *body))

    def _are_valid(self, expressions: Iterable[Expr]) -> bool:
        dims = self._dims
        return dims is not None and all(e.symbols - dims <= self.symbols for e in expressions)

    def _value(self, expr: Expr, stem: str) -> Expr:
        """A constant or a bare name with the same value."""
        expr = self._affine(expr, stem)
        match expr.terms:
            case () | (((), _),) | (((str(),), 1),):
                return expr
        return self._define(stem, "apply", expr)

    def _define(self, stem: str, op: str, *operands: Expr) -> Expr:
        if (op, operands) not in self._known:
            name = self._names.unique(stem)
            if op == "apply":
                self.body.append(Apply(Value(name, "index"), operands))
            else:
                self.apply(name, op, *map(as_value, operands))
            if all(operand.symbols <= self.symbols for operand in operands):
                self.symbols.add(name)
            self._known[op, operands] = Expr.of(name)
        return self._known[op, operands]

    def _affine(self, expr: Expr, stem: str = "part") -> Expr:
        """The same value, with a name for each part that an affine map cannot hold."""
        self._used |= expr.symbols
        total = ZERO
        for monomial, coefficient in expr.terms:
            factors = [self._factor(factor, stem) for factor in monomial]
            moving = [factor for factor in factors if not factor.symbols <= self.symbols]
            while len(moving) > 1:
                pair = (self._value(moving.pop(), stem) for _ in range(2))
                moving.append(self._define(stem, "mul", *pair))
            fixed = (factor for factor in factors if factor.symbols <= self.symbols)
            total += product((coefficient, *fixed, *moving))
        return total

    def _factor(self, factor: Factor, stem: str) -> Expr:
        if isinstance(factor, str):
            return Expr.of(factor)
        left, right = self._affine(factor.left, stem), self._affine(factor.right, stem)
        if factor.kind == "min":
            return self._define(stem, "apply", left, right)
        if right.constant:
            return Expr({(Call(factor.kind, left, right),): 1})
        # An empty piece of a concat leaves a divisor of 0, in an index that is then not used.
        divisor = self._define("divisor", "maximum", self._value(right, stem), Expr.of(1))
        return self._define(stem, _DIVISIONS[factor.kind], self._value(left, stem), divisor)
