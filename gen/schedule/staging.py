"""Orders a tiled nest's terms into loops, and names them.

A term goes in the outermost loop that it varies with. One that is needed in two loops is computed
in both, from its loads.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from ...ir.kernel import (
    Access,
    Axis,
    Carry,
    Constant,
    Dot,
    Fill,
    Index,
    Load,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Role,
    Section,
    Store,
    Tile,
)
from ...ir.names import Namer
from .folding import fold_reductions
from .matrix.contracting import contracted
from .matrix.ordering import in_demand_order
from .matrix.padding import without_idle_fills
from .matrix.products import Matrices
from .matrix.skipping import with_margins
from .nest import Nest
from .terms import Fold, Folded, Refusal, State, Term, operands

_Scope = dict[str, Tile]  # The kernel's tile for each term that is in reach.


@dataclass(frozen=True)
class _Job:
    """A store or a fold, with the looped axes that it runs inside."""

    work: Store | Fold
    axes: frozenset[str]

    @property
    def roots(self) -> list[Tile]:
        if isinstance(self.work, Store):
            return [self.work.value]
        return [carry.next for carry in self.work.carries]

    @property
    def carries(self) -> tuple[Carry, ...]:
        return () if isinstance(self.work, Store) else self.work.carries


def stage(nest: Nest, axes: Sequence[Axis], matrices: Matrices | None = None) -> Section:
    section = _Stager(nest, axes, matrices).section()
    if matrices is None:
        return section
    section = without_idle_fills(replace(section, body=contracted(section.body)))
    return with_margins(replace(section, body=in_demand_order(section.body)))


class _Stager:
    def __init__(self, nest: Nest, axes: Sequence[Axis], matrices: Matrices | None) -> None:
        self._pool = nest.pool
        self._axes = {axis.name: axis for axis in axes}
        self._namer = Namer(within=nest.pool.names)
        letters = cycle("ijklmnpq")
        self._letters = {axis.name: self._namer.unique(next(letters)) for axis in axes}
        self._looped = frozenset(axis.name for axis in axes if axis.role is Role.LOOP)
        self._stores = fold_reductions(nest, self._axes, matrices)
        self._varies: dict[str, frozenset[str]] = {}
        self._level: dict[str, int] = {}  # How many folds must finish first, one after another.
        self._passes: Counter[str] = Counter()
        for term in self._pool.closure(store.value for store in self._stores):
            self._classify(term)

    def _classify(self, term: Term) -> None:
        name, inputs = term.result.name, operands(term)
        varies = frozenset[str]().union(*(self._varies[tile.name] for tile in inputs))
        level = max((self._level[tile.name] for tile in inputs), default=0)
        if isinstance(term, Folded):
            varies, level = varies - term.fold.axes, level + 1
        elif isinstance(term, State):
            varies = term.axes
        elif isinstance(term, Load | Index):
            varies |= self._looped.intersection(term.result.axes)
        elif isinstance(term, Fill):
            varies |= self._looped.intersection(term.along)
        self._varies[name], self._level[name] = varies, level

    def section(self) -> Section:
        jobs = [_Job(store, self._looped.intersection(store.axes)) for store in self._stores]
        body = self._block(jobs, frozenset(), {})
        axes = (
            replace(axis, name=self._letters[name], extent=axis.extent.substitute(self._letters))
            for name, axis in self._axes.items()
        )
        return Section(tuple(axes), _mark_reloads(body, set()), self._pool.typical)

    def _block(self, jobs: list[_Job], inside: frozenset[str], scope: _Scope) -> list[Op]:
        """What belongs directly inside the loops over `inside`. Adds its tiles to `scope`."""
        ops: list[Op] = []
        terms = [
            term for term in self._needed(jobs, scope) if self._varies[term.result.name] <= inside
        ]
        folds = {term.fold: term for term in terms if isinstance(term, Folded)}
        own = [self._fold_job(term, inside) for term in folds.values()]
        last = max(map(self._job_level, [*jobs, *own]))
        passes = sorted({last, *map(self._job_level, own)})
        # A job joins the first pass that it can, so that it shares that pass's loads.
        pending = [
            (job, next(level for level in passes if level >= self._job_level(job)))
            for job in [*own, *jobs]
            if not job.axes <= inside
        ]
        stores = [j.work for j in jobs if j.axes <= inside and isinstance(j.work, Store)]
        for level in range(last + 1):
            for term in terms:
                if self._level[term.result.name] == level and self._is_ready(term, scope):
                    ops.append(self._emit(term, scope))
                    ops += (self._store(s, scope) for s in stores if s.value is term.result)
                    stores = [store for store in stores if store.value is not term.result]
            due = [job for job, when in pending if when == level]
            by_axis: dict[str, list[_Job]] = {}
            for job in due:
                by_axis.setdefault(self._next_axis(job, inside), []).append(job)
            for axis, together in by_axis.items():
                ops.append(self._loop(axis, together, inside, scope))
        return ops + [self._store(store, scope) for store in stores]

    def _needed(self, jobs: Iterable[_Job], scope: _Scope) -> list[Term]:
        return self._pool.closure((root for job in jobs for root in job.roots), without=scope)

    def _is_ready(self, term: Term, scope: _Scope) -> bool:
        """A step of a fold whose loop has not begun is left for that loop."""
        if isinstance(term, Folded | State):
            return False
        return all(tile.name in scope for tile in operands(term))

    def _fold_job(self, term: Folded, inside: frozenset[str]) -> _Job:
        if not term.fold.axes.isdisjoint(inside):
            raise Refusal("it reduces along both of two axes that are too long to hold")
        return _Job(term.fold, term.fold.axes | self._varies[term.result.name])

    def _job_level(self, job: _Job) -> int:
        return max(self._level[root.name] for root in job.roots)

    def _next_axis(self, job: _Job, inside: frozenset[str]) -> str:
        """An axis that a reduction in the job runs along must not be opened around it."""
        remaining = [axis for axis in self._axes if axis in job.axes and axis not in inside]
        if len(remaining) == 1:
            return remaining[0]
        folds = (term for term in self._pool.closure(job.roots) if isinstance(term, Folded))
        later = frozenset[str]().union(
            *(term.fold.axes for term in folds if not self._varies[term.result.name] <= inside)
        )
        return min(remaining, key=lambda axis: axis in later)

    def _loop(self, axis: str, jobs: list[_Job], inside: frozenset[str], scope: _Scope) -> Loop:
        carries = [carry for job in jobs for carry in job.carries]
        initial = [scope.get(c.inside.name) or scope[c.initial.name] for c in carries]
        inner = scope | {carry.inside.name: self._rename(carry.inside) for carry in carries}
        entering = [inner[carry.inside.name] for carry in carries]
        body = self._block(jobs, inside | {axis}, inner)
        made = []
        for carry, start, state in zip(carries, initial, entering, strict=True):
            following = inner.get(carry.result.name) or inner[carry.next.name]
            scope[carry.result.name] = self._rename(carry.result)
            made.append(Carry(state, start, following, scope[carry.result.name]))
        self._passes[axis] += 1
        # Folds go forward, so that a sum recomputed in another loop keeps its bits.
        backward = not carries and self._passes[axis] > 1
        source = self._pool.origin_of(jobs[0].roots[0]).source
        return Loop(self._letters[axis], tuple(made), tuple(body), backward, source=source)

    def _ordered(self, axes: Iterable[str]) -> tuple[str, ...]:
        return tuple(letter for axis, letter in self._letters.items() if axis in axes)

    def _rename(self, tile: Tile) -> Tile:
        term, wish = self._pool[tile], self._pool.origin_of(tile).name
        if isinstance(term, Pointwise) and term.op == "cast" and not wish.endswith("cast"):
            wish = f"{wish}_{tile.dtype}"
        elif isinstance(term, Constant):
            wish = f"const {term.value:.6g}".replace("-", "m")
        elif isinstance(term, State | Folded | Fill):
            wish = f"{wish}_{_SUFFIXES[type(term)]}"
        return Tile(self._namer.identifier(wish), tile.dtype, self._ordered(tile.axes))

    def _emit(self, term: Term, scope: _Scope) -> Op:
        assert not isinstance(term, State | Folded)
        result = scope[term.result.name] = self._rename(term.result)
        match term:
            case Load():
                return replace(term, result=result, access=self._bind(term.access, scope))
            case Index():
                return replace(term, result=result, value=term.value.substitute(self._letters))
            case Pointwise():
                tiles = tuple(scope[tile.name] for tile in term.operands)
                return Pointwise(result, term.op, tiles, term.approximate, source=term.source)
            case Fill():
                operand, padding = scope[term.operand.name], scope[term.padding.name]
                return Fill(result, operand, self._ordered(term.along), padding, source=term.source)
            case Reduce():
                return replace(term, result=result, operand=scope[term.operand.name])
            case Dot():
                left, right = scope[term.left.name], scope[term.right.name]
                start = scope[term.accumulator.name] if term.accumulator else None
                row, column, depth = (self._letters[a] for a in (term.row, term.column, term.depth))
                return Dot(result, left, right, start, row, column, depth, source=term.source)
        return replace(term, result=result)

    def _store(self, store: Store, scope: _Scope) -> Store:
        grid = (axis for axis in self._axes.values() if axis.role is Role.GRID)
        return replace(
            store,
            access=self._bind(store.access, scope),
            value=scope[store.value.name],
            axes=self._ordered(store.axes),
            first_of=self._ordered({axis.name for axis in grid}.difference(store.axes)),
        )

    def _bind(self, access: Access, scope: _Scope) -> Access:
        names = self._letters | {index.name: scope[index.name].name for index in access.indices}
        return Access(
            access.buffer,
            access.offset.substitute(names),
            tuple(guard.substitute(names) for guard in access.guards),
            tuple(scope[index.name] for index in access.indices),
        )


_SUFFIXES = {State: "so_far", Folded: "lanes", Fill: "filled"}


def _mark_reloads(body: Sequence[Op], later: set[Access]) -> tuple[Op, ...]:
    marked: list[Op] = []
    for op in reversed(body):
        if isinstance(op, Loop):
            op = replace(op, body=_mark_reloads(op.body, later))
        elif isinstance(op, Load):
            op = replace(op, last_use=op.access not in later)
            later.add(op.access)
        marked.append(op)
    return tuple(reversed(marked))
