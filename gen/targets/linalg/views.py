"""Gives each operand of a structured op a view and an indexing map that MLIR accepts.

MLIR reads an iterator's range off the first dimension that it indexes alone, and a map may name
nothing but iterators. Afterwards the operands' indices count from the start of each iterator.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....ir.expr import ONE, ZERO, Call, Expr
from ....ir.names import Namer
from ....ir.types import strides
from .program import (
    Alloc,
    Dealloc,
    For,
    Function,
    Generic,
    If,
    Load,
    MemRef,
    Place,
    Reshape,
    Statement,
    Store,
    Subview,
    Value,
    commented,
    defined_names,
)

_View = Reshape | Subview


def add_views(function: Function) -> Function:
    return replace(function, body=_block(function.body, Namer(defined_names(function)), {}))


def _block(
    body: Sequence[Statement], names: Namer, outer: Mapping[_View, MemRef]
) -> tuple[Statement, ...]:
    made: list[Statement] = []
    known = dict(outer)
    for op in body:
        if isinstance(op, Generic):
            made += _Viewer(op, names, known).lower()
        else:
            made.append(
                replace(op, body=_block(op.body, names, known)) if isinstance(op, For | If) else op
            )
    return tuple(made)


class _Viewer:
    def __init__(self, generic: Generic, names: Namer, known: dict[_View, MemRef]) -> None:
        """`known` has the views that are in scope, and gains those made here."""
        self._known = known
        self._generic = generic
        self._names = names
        self._counts = {iterator.name: iterator.count for iterator in generic.iterators}
        self._setup: list[Statement] = []

    def lower(self) -> list[Statement]:
        generic = self._generic
        if 0 in self._counts.values():
            return []
        inputs, outputs, body = [], [], list(generic.body)
        for load in generic.inputs:
            if place := self._view(load.place):
                inputs.append(replace(load, place=place))
            else:
                body.insert(0, load)
        for output in generic.outputs:
            if place := self._view(output.place):
                outputs.append(replace(output, place=place))
            else:
                body.append(Store(output.yielded, output.place))
        places = [*(load.place for load in inputs), *(output.place for output in outputs)]
        ranges = [] if generic.op == "linalg.fill" else self._ranges(places)
        lowered = replace(
            generic, inputs=(*inputs, *ranges), outputs=tuple(outputs), body=tuple(body), comment=""
        )
        frees = (Dealloc(load.place.memref) for load in ranges)
        return commented(generic.comment, [*self._setup, lowered, *frees])

    def _ranges(self, places: list[Place]) -> list[Load]:
        """Operands that are there for their shape alone, as a pooling op's window is."""
        ranges = []
        for name, count in self._counts.items():
            if not any(Expr.of(name) in place.indices for place in places):
                memref = MemRef(self._names.unique(f"{name}.range"), "i1", (count,))
                self._setup.append(Alloc(memref))
                ranges.append(Load(Value(f"{name}.unused", "i1"), Place(memref, (Expr.of(name),))))
        return ranges

    def _view(self, place: Place) -> Place | None:
        """None where the body must compute the address."""
        starts = {i.name: i.start + i.name for i in self._generic.iterators}
        place = Place(place.memref, tuple(index.substitute(starts) for index in place.indices))
        expanded = self._expanded(place)
        return expanded and self._sliced(expanded)

    def _expanded(self, place: Place) -> Place | None:
        """Splits each dimension that several iterators walk in row-major order."""
        source = place.memref
        parts: list[list[tuple[Expr, Expr]]] = []
        for index, size in zip(place.indices, source.shape, strict=True):
            factors = self._factors(index, size)
            if factors:
                parts.append([(Expr.of(name), self._counts[name]) for name in factors])
            elif self._cut(index, size):
                parts.append([(index, size)])
            else:
                return None
        if all(len(part) == 1 for part in parts):
            return place
        indices, shape = zip(*(pair for part in parts for pair in part), strict=True)
        dims = iter(range(len(shape)))
        memref = MemRef(f"{source.name}.split", source.element, shape)
        groups = tuple(tuple(next(dims) for _ in part) for part in parts)
        return Place(self._shared(Reshape(memref, source, groups)), indices)

    def _factors(self, index: Expr, size: Expr) -> list[str]:
        """The iterators, outermost first, if between them they cover the dimension exactly."""
        factors: list[str] = []
        covered, walked = ONE, ZERO
        while name := next(
            (n for n in self._counts if n not in factors and index.stride(n) == covered), None
        ):
            factors.insert(0, name)
            covered, walked = covered * self._counts[name], walked + covered * name
        # MLIR 22 crashes while lowering a split into more than one run-time size.
        can_lower = sum(bool(self._counts[name].symbols) for name in factors) < 2
        return factors if can_lower and (covered, walked) == (size, index) else []

    def _sliced(self, place: Place) -> Place:
        source = place.memref
        cuts = [cut for cut in map(self._cut, place.indices, source.shape) if cut]
        offsets, shape, steps, indices = zip(*cuts, strict=True) if cuts else ((),) * 4
        if shape == source.shape and all(step == 1 for step in steps):
            return Place(source, indices)
        pitches = strides(source.shape)
        memref = MemRef(
            f"{source.name}.slice",
            source.element,
            shape,
            tuple(pitch * step for pitch, step in zip(pitches, steps, strict=True)),
            sum((pitch * offset for pitch, offset in zip(pitches, offsets, strict=True)), ZERO),
        )
        return Place(self._shared(Subview(memref, source, offsets, steps)), indices)

    def _shared(self, view: _View) -> MemRef:
        if view not in self._known:
            self._known[view] = replace(view.memref, name=self._names.unique(view.memref.name))
            self._setup.append(replace(view, memref=self._known[view]))
        return self._known[view]

    def _cut(self, index: Expr, size: Expr) -> tuple[Expr, Expr, int, Expr] | None:
        """A dimension's offset, size and step in the slice, and its index there."""
        moving, offset = index.partition(self._counts)
        match moving.terms:
            case ():
                return offset, ONE, 1, ZERO
            case (((str(name),), step),) if step > 0:
                return offset, self._counts[name], step, Expr.of(name)
        return (ZERO, size, 1, index) if _is_affine(index, self._counts) else None


def _is_affine(expr: Expr, iterators: Mapping[str, Expr]) -> bool:
    """Whether it takes only the iterators and constants, as an indexing map must."""
    for monomial, _ in expr.terms:
        match monomial:
            case (Call("floordiv" | "mod", left, right),) if right.constant:
                if not _is_affine(left, iterators):
                    return False
            case (str(name),) if name in iterators:
                pass
            case (_, *_):
                return False
    return True
