"""Finds an op's accumulator in the affine form, and the loops that it outlives."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

from ....ir.expr import Expr
from .program import (
    CASTS,
    Alloc,
    Apply,
    Carry,
    Compute,
    For,
    Function,
    If,
    Load,
    Place,
    Statement,
    Store,
)


@dataclass(frozen=True, eq=False)
class Site:
    """A statement, or a definition that a loop or a branch makes, where it stands."""

    statement: Statement
    loops: tuple[For, ...]  # Those around it, outermost first.
    inputs: dict[str, Site]  # The definitions that it reads.
    carry: Carry | None = None  # Set for a carried value, as the loop's body sees it.


class Dataflow:
    def __init__(self, function: Function) -> None:
        self.sites: list[Site] = []
        self._next: dict[Site, Site | None] = {}
        self._visit(function.body, (), ChainMap())

    def _visit(
        self, body: Sequence[Statement], loops: tuple[For, ...], scope: ChainMap[str, Site]
    ) -> None:
        for op in body:
            if isinstance(op, For):
                inner = scope.new_child()
                for c in op.carries:
                    inner[c.inside.name] = Site(op, loops, _pick(scope, c.initial.name), c)
                self._visit(op.body, (*loops, op), inner)
                for c in op.carries:
                    self._next[inner[c.inside.name]] = inner.get(c.next.name)
                    scope[c.result.name] = Site(op, loops, _pick(inner, c.next.name))
            elif isinstance(op, If):
                inner = scope.new_child()
                self._visit(op.body, loops, inner)
                if choice := op.choice:
                    arms = _pick(inner, choice.taken.name, choice.otherwise.name)
                    scope[choice.result.name] = Site(op, loops, arms)
            else:
                self.sites.append(Site(op, loops, _pick(scope, *_reads(op))))
                if isinstance(op, Compute | Apply | Load):
                    scope[op.result.name] = self.sites[-1]

    def reducing_loops(self, site: Site) -> set[int] | None:
        """The `id` of each loop that the op reduces along. None if it has no accumulator."""
        found = (self._accumulated(site, operand) for operand in site.inputs.values())
        loops = [loops for loops in found if loops is not None]
        return set[int]().union(*loops) if loops else None

    def _accumulated(self, site: Site, operand: Site) -> set[int] | None:
        """Follows an operand out through the loops that carry it, to where it may be loaded."""
        carrying: set[int] = set()
        source = _before_casts(operand)
        while source and source.carry and site in _ancestors(self._next[source]):
            carrying.add(id(source.statement))
            source = _before_casts(next(iter(source.inputs.values()), None))
        if source and isinstance(source.statement, Load):
            place = source.statement.place
            if any(
                isinstance(store.statement, Store)
                and store.statement.place == place
                and site in _ancestors(store)
                for store in self.sites
            ):
                moving = _address_loops(source, place)
                inside = source.loops[self._initialised_at(source, place) :]
                return carrying | {id(loop) for loop in inside if loop.variable not in moving}
        return carrying or None

    def _initialised_at(self, load: Site, place: Place) -> int:
        """How many of the loops around a load start its accumulator afresh on every trip."""
        for site in reversed(self.sites[: self.sites.index(load)]):
            op = site.statement
            if (isinstance(op, Alloc) and op.memref == place.memref) or (
                isinstance(op, Store)
                and _may_overlap(op.place, place)
                and not any(
                    isinstance(read := earlier.statement, Load) and _may_overlap(read.place, place)
                    for earlier in _ancestors(site)
                )
            ):
                return sum(a is b for a, b in zip(site.loops, load.loops, strict=False))
        return 0


def _pick(scope: ChainMap[str, Site], *names: str) -> dict[str, Site]:
    return {name: scope[name] for name in names if name in scope}


def _expressions(op: Statement) -> tuple[Expr, ...]:
    if isinstance(op, Load | Store):
        return op.place.indices
    return op.values if isinstance(op, Apply) else ()


def _reads(op: Statement) -> list[str]:
    if isinstance(op, Compute):
        return [value.name for value in op.operands]
    names = sorted({name for expr in _expressions(op) for name in expr.symbols})
    return [op.value.name, *names] if isinstance(op, Store) else names


def _before_casts(site: Site | None) -> Site | None:
    while site and isinstance(site.statement, Compute) and site.statement.op in CASTS:
        site = next(iter(site.inputs.values()), None)
    return site


def _ancestors(site: Site | None) -> set[Site]:
    """The site, and all that it is computed from."""
    seen, pending = set[Site](), [site] if site else []
    while pending:
        if (site := pending.pop()) not in seen:
            seen.add(site)
            pending += site.inputs.values()
    return seen


def _may_overlap(a: Place, b: Place) -> bool:
    return a.memref == b.memref and not any(
        (i - j).constant for i, j in zip(a.indices, b.indices, strict=True)
    )


def _address_loops(load: Site, place: Place) -> set[str]:
    """The variables that move the address.

    A point loop brings in its tile loop through its start, unless the index subtracts that again.
    """
    indices = list(place.indices)
    for site in _ancestors(load):
        indices += map(Expr.of, _reads(site.statement)) if site is not load else ()
    for loop in reversed(load.loops):
        indices = [i.substitute({loop.variable: loop.start + loop.variable}) for i in indices]
    return {name for index in indices for name in index.symbols}
