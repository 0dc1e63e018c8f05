"""The part of a tile that an access moves, and the copies that cover it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .....ir import kernel as k
from .....ir.expr import ZERO, Call, Expr
from ..hardware import MAX_GAP_BYTES, MAX_RUNS
from ..program.statements import Runs
from ..program.values import View
from .forms import own_lanes, scalar_at
from .layout import Layout
from .workspace import Workspace, in_lanes, lane_symbol


@dataclass(frozen=True)
class _Dim:
    """Axes that a copy steps through as one."""

    axes: tuple[str, ...]
    count: Expr
    global_stride: Expr
    local_stride: int

    def holds(self, outer: _Dim) -> bool:
        """Whether `outer` carries on where this ends, on both sides."""
        steps = self.count * self.global_stride, self.count * self.local_stride
        return steps == (outer.global_stride, Expr.of(outer.local_stride))


class Window:
    """A guard on one axis alone narrows that axis's `bounds`; other guards are tested per copy.

    `strides` has the axes along which one copy can step: those that only scale into the offset.
    """

    def __init__(self, space: Workspace, access: k.Access, axes: tuple[str, ...]) -> None:
        self._space = space
        self.memory = space.memory[access.buffer.name]
        self.bounds = {axis: (ZERO, space.valid[axis]) for axis in axes}
        self._indices = {
            f"{tile.name} index": own_lanes(space, space.values[tile.name])
            for tile in access.indices
        }
        renamed = {tile.name: f"{tile.name} index" for tile in access.indices}
        self._offset, *guards = (
            space.at_lanes(value.substitute(renamed), axes)
            for value in (access.offset, *access.guards)
        )
        self._varying = {*self._indices, *map(lane_symbol, axes)}
        self._guards = [guard for guard in guards if not self._narrows(guard)]
        tested = {symbol for guard in self._guards for symbol in guard.symbols}
        tested |= {lane_symbol(a) for value in self._indices.values() for a in value.layout.axes}
        self.strides: dict[str, Expr] = {}
        for axis in axes:
            stride = self._offset.stride(lane_symbol(axis))
            is_plain = stride is not None and self._varying.isdisjoint(stride.symbols)
            if stride is not None and is_plain and lane_symbol(axis) not in tested:
                self.strides[axis] = stride

    def _narrows(self, guard: Expr) -> bool:
        for axis, (start, stop) in self.bounds.items():
            slope = guard.stride(lane_symbol(axis))
            if slope in (1, -1) and guard.symbols & self._varying == {lane_symbol(axis)}:
                rest = in_lanes(guard, {axis: ZERO})
                narrowed = (start.max(-rest), stop) if slope == 1 else (start, stop.min(rest + 1))
                self.bounds[axis] = narrowed
                return True
        return False

    def starts_on(self, axis: str, multiple: int) -> bool:
        start = self._space.expanded(self.bounds[axis][0])
        return _is_multiple(start, multiple)

    @contextmanager
    def places(self, looped: Sequence[str]) -> Iterator[tuple[View, dict[str, Expr]]]:
        """Loops over `looped`. Gives the place in memory and the lanes where each trip starts."""
        space = self._space
        bounds = {axis: self.bounds[axis] for axis in looped}
        with space.each_lane(bounds) as lanes, ExitStack() as branches:
            lanes = {axis: start for axis, (start, _) in self.bounds.items()} | lanes
            indices: dict[str, Expr] = {}
            passed: list[Expr] = []  # Guards whose indices are read, and that are not yet tested.

            def placed(value: Expr) -> Expr:
                """Where an earlier guard fails, an index may never have been loaded."""
                for symbol in sorted(value.symbols & self._indices.keys() - indices.keys()):
                    branches.enter_context(space.code.branch(*passed))
                    passed.clear()
                    indices[symbol] = space.code.let(
                        symbol, scalar_at(self._indices[symbol], lanes)
                    )
                return in_lanes(value, lanes).substitute(indices)

            for guard in self._guards:
                passed.append(placed(guard))
            offset = placed(self._offset)
            with space.code.branch(*passed):
                yield self.memory[offset], lanes

    @contextmanager
    def copies(
        self, local: View, layout: Layout, step: int = 1
    ) -> Iterator[tuple[View, View, Runs]]:
        """Gives the local view, the global view and the runs of each copy.

        The last axis of `layout` lies `step` elements apart in memory, and on the chip too.
        """
        space = self._space
        is_narrowed = [a for a, ends in self.bounds.items() if ends != (ZERO, space.valid[a])]
        counts = {}
        for axis, (start, stop) in self.bounds.items():
            start = space.named(f"{axis}_first", start)
            self.bounds[axis] = start, stop
            counts[axis] = space.named(f"{axis}_taken", stop - start)
        local_strides = layout.strides | dict.fromkeys(layout.axes[-1:], step)
        run, rows = self._runs_and_rows(layout.axes, counts, local_strides, step)
        nonempty = [counts[axis] - 1 for axis in is_narrowed]
        looped = [axis for axis in layout.axes if axis not in run.axes + rows.axes]
        with (
            space.code.branch(*(g for g in nonempty if g.constant is None or g.constant < 0)),
            self.places(looped) as (memory, lanes),
        ):
            offset = sum((lanes[axis] * stride for axis, stride in local_strides.items()), ZERO)
            lead = ZERO
            if layout.axes and not self.starts_on(layout.axes[-1], local.element.per_block):
                lead = lanes[layout.axes[-1]] * step % local.element.per_block
            runs = Runs(run.count, rows.count, rows.global_stride, rows.local_stride, lead)
            yield local[offset - lead], memory, runs

    def _runs_and_rows(
        self,
        axes: tuple[str, ...],
        counts: Mapping[str, Expr],
        local_strides: Mapping[str, int],
        step: int,
    ) -> tuple[_Dim, _Dim]:
        one = Expr.of(1)
        length = (counts[axes[-1]] - 1) * step + 1 if axes else one
        dims = [_Dim(axes[-1:], length, one, 1)]
        for axis in reversed(axes[:-1]):
            if axis in self.strides:
                inner = dims[-1]
                dim = _Dim((axis,), counts[axis], self.strides[axis], local_strides[axis])
                if inner.holds(dim):
                    dims[-1] = _Dim(
                        inner.axes + dim.axes,
                        inner.count * dim.count,
                        inner.global_stride,
                        inner.local_stride,
                    )
                else:
                    dims.append(dim)
        run, *others = dims
        fitting = [dim for dim in others if self._can_repeat(run, dim)]
        return run, max(fitting, key=self._most, default=_Dim((), one, ZERO, 0))

    def _most(self, dim: _Dim) -> int:
        return math.prod(self._space.section.shape(dim.axes))

    def _can_repeat(self, run: _Dim, dim: _Dim) -> bool:
        """Gaps are unsigned and 32 bits wide. The host checks those that depend on sizes."""
        space, stride = self._space, dim.global_stride
        if stride.constant is None:
            is_bounded = stride.symbols <= set(space.code.sizes)
        else:
            is_bounded = stride.constant * self.memory.element.size <= MAX_GAP_BYTES
        is_forward = space.expanded(stride - run.count).is_nonnegative
        return is_bounded and is_forward and self._most(dim) <= MAX_RUNS


def _is_multiple(value: Expr, multiple: int) -> bool:
    """It sees through a minimum, which is one of its operands."""
    return all(
        scale % multiple == 0
        or any(
            isinstance(factor, Call)
            and factor.kind == "min"
            and _is_multiple(factor.left, multiple)
            and _is_multiple(factor.right, multiple)
            for factor in monomial
        )
        for monomial, scale in value.terms
    )
