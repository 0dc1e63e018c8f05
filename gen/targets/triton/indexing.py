"""Index expressions as Triton ops: positions, masks and pointers.

What is the same in every lane is computed once, as a scalar. Each part is 32 bits wide where that
provably suffices, and 64 otherwise.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce

from ....ir.expr import Call, Expr, Factor
from ....ir.layouts import Layout, Sliced
from .program import Frame, Type, Value
from .writer import Writer

MAX_SIZE = 2**31 - 1
_CLAMP = 2**30
_CALLS = {"floordiv": "arith.divsi", "mod": "arith.remsi", "min": "arith.minsi"}


class Indexer:
    def __init__(self, writer: Writer, scalars: Mapping[str, Value]) -> None:
        self._writer = writer
        self._scalars = dict(scalars)
        self._tensors: dict[str, Callable[[Frame], Value]] = {}
        self._limits = dict.fromkeys(scalars, MAX_SIZE)

    def bind_scalar(self, symbol: str, value: Value, count: Expr) -> None:
        """`symbol` is below `count`, or for a load made a trip early, equal to it."""
        self._scalars[symbol] = value
        widest = MAX_SIZE if value.type.element == "i32" else 2**63
        self._limits[symbol] = min(self._magnitude(count), widest)

    def bind_tensor(self, symbol: str, make: Callable[[Frame], Value], limit: int) -> None:
        self._tensors[symbol], self._limits[symbol] = make, limit

    def lanes(self, axis: str, tile: int) -> str:
        """A symbol for each lane's place within a tile."""
        symbol = f"{axis}.{tile}"
        self.bind_tensor(symbol, partial(self._lanes, axis, tile), tile)
        return symbol

    def _lanes(self, axis: str, tile: int, frame: Frame) -> Value:
        others = [other for other, dim in enumerate(frame.dims) if dim != axis]
        layouts: list[Layout] = [frame.layout]
        for other in reversed(others):
            layouts.append(Sliced(other, layouts[-1]))
        name, shape = f"{axis}.lane", [tile]
        lanes = self._writer.op(
            "tt.make_range", Type("i32", (tile,), layouts.pop()), name=name, end=tile
        )
        for other in others:
            shape.insert(other, 1)
            type = Type("i32", tuple(shape), layouts.pop())
            lanes = self._writer.op("tt.expand_dims", type, lanes, name=name, axis=other)
        return lanes

    def _magnitude(self, expr: Expr) -> int:
        return sum(
            abs(coefficient) * math.prod(map(self._factor_magnitude, monomial))
            for monomial, coefficient in expr.terms
        )

    def _factor_magnitude(self, factor: Factor) -> int:
        if not isinstance(factor, Call):
            return self._limits[factor]
        left, right = self._magnitude(factor.left), self._magnitude(factor.right)
        if factor.kind == "floordiv":
            return left // (factor.right.constant or 1)
        positive = factor.left.is_nonnegative and factor.right.is_nonnegative
        return min(left, right) if positive or factor.kind == "mod" else max(left, right)

    def _width(self, *expressions: Expr) -> str:
        return "i32" if all(self._magnitude(expr) <= MAX_SIZE for expr in expressions) else "i64"

    def scalar(self, expr: Expr, element: str | None = None) -> Value:
        return self.value(expr, None, element)

    def value(self, expr: Expr, frame: Frame | None, element: str | None = None) -> Value:
        """A scalar, unless the expression varies over lanes. By default as narrow as is safe."""
        writer, width = self._writer, self._width(expr)
        if expr.constant is not None:
            return writer.constant(expr.constant, Type(element or width))
        varying, uniform = expr.partition(self._tensors)
        if varying != 0 and uniform != 0:
            lanes, start = (self.value(part, frame, width) for part in (varying, uniform))
            return writer.resize(writer.binary("arith.addi", lanes, start), element or width)
        total: Value | None = None
        for monomial, coefficient in sorted(expr.terms, key=lambda term: term[1] < 0):
            scale = coefficient if total is None else abs(coefficient)
            factors = [writer.resize(self._factor(factor, frame), width) for factor in monomial]
            term = (
                reduce(self._multiply, factors) if factors else writer.constant(scale, Type(width))
            )
            if factors and scale != 1:
                term = writer.binary("arith.muli", term, scale)
            if total is not None:
                op = "arith.subi" if coefficient < 0 else "arith.addi"
                term = writer.binary(op, total, term)
            total = term
        assert total is not None
        return writer.resize(total, element or width)

    def _multiply(self, left: Value, right: Value) -> Value:
        return self._writer.binary("arith.muli", left, right)

    def _factor(self, factor: Factor, frame: Frame | None) -> Value:
        if isinstance(factor, Call):
            width = self._width(factor.left, factor.right)
            left, right = (self.value(side, frame, width) for side in (factor.left, factor.right))
            return self._writer.binary(_CALLS[factor.kind], left, right)
        if factor in self._scalars:
            return self._scalars[factor]
        assert frame is not None
        return self._tensors[factor](frame)

    def mask(self, margins: Iterable[Expr], frame: Frame, like: Type) -> Value | None:
        """The lanes where no margin is negative, or None if that is all of them."""
        writer = self._writer
        tests = [self._holds(m, frame) for m in dict.fromkeys(margins) if not m.is_nonnegative]
        if not tests:
            return None
        tests.sort(key=lambda test: len(test.type.shape))
        both = reduce(lambda a, b: writer.binary("arith.andi", a, b), tests)
        return writer.spread(both, like)

    def _holds(self, margin: Expr, frame: Frame) -> Value:
        """Lanes are compared with a scalar, the form in which Triton sees that a run agrees."""
        writer = self._writer
        varying, uniform = margin.partition(self._tensors)
        if varying == 0:
            return writer.compare("sge", self.scalar(uniform), 0, f"{writer.stem}.inside")
        falls = all(coefficient < 0 for _, coefficient in varying.terms)
        lanes, bound = (-varying, uniform + 1) if falls else (varying, -uniform)
        width = "i32" if self._magnitude(lanes) < _CLAMP else "i64"
        limit = self.scalar(bound)
        if width == "i32" and limit.type.element == "i64":
            limit = writer.binary(
                "arith.maxsi", writer.binary("arith.minsi", limit, _CLAMP), -_CLAMP
            )
        left, right = self.value(lanes, frame, width), writer.resize(limit, width)
        return writer.compare("slt" if falls else "sge", left, right, f"{writer.stem}.inside")

    def pointers(self, base: Value, offset: Expr, frame: Frame, like: Type) -> Value:
        writer = self._writer
        varying, uniform = offset.partition(self._tensors)
        name = f"{base.name}.at"
        if uniform != 0:
            base = writer.op("tt.addptr", base.type, base, self.scalar(uniform), name=name)
        pointers = writer.spread(base, like)
        if varying == 0:
            return pointers
        steps = writer.spread(self.value(varying, frame), like)
        return writer.op("tt.addptr", pointers.type, pointers, steps, name=name)

    def unflatten(self, flat: Value, names: Sequence[str], counts: Sequence[Expr]) -> None:
        """Binds `names` to a row-major position, among `counts`."""
        writer = self._writer
        for position in reversed(range(len(names))):
            name, index = names[position], flat
            if position:
                count = self.scalar(counts[position], "i32")
                index = writer.binary("arith.remui", flat, count, name)
                outer = names[0] if position == 1 else f"{name}.outer"
                flat = writer.binary("arith.divui", flat, count, outer)
            self.bind_scalar(name, index, counts[position])
