"""Which accesses the copy engine (TMA) can make, as boxes of a strided tensor."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

from .....ir.dtypes import DType
from .....ir.expr import ONE, Expr, product
from .....ir.kernel import Axis, Buffer, Load, Role, Section, Store, axes_of
from ....schedule.splitting import part_extent

_ALIGNMENT = 16
_NARROWEST_SWIZZLE = 32
_MOST_RANK = 5
_MOST_BOX = 256


@dataclass(frozen=True)
class Window:
    """Lanes past the tensor's extents load as zero, and are not stored."""

    start: Expr
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    coordinates: tuple[Expr, ...]  # In the section's axes. The last two are along `dims`.
    dims: tuple[str, str]  # The tiled axes; the second is contiguous.


def find_window(op: Load | Store, section: Section) -> Window | None:
    access, dtype = op.access, op.access.buffer.type.dtype
    if access.guards or access.indices or dtype is DType.BOOL:
        return None
    strides = {name: access.offset.stride(name) for name in axes_of(op)}
    known = {name: stride for name, stride in strides.items() if stride is not None}
    if len(known) < len(strides) or any(s.symbols & section.axis.keys() for s in known.values()):
        return None
    start = access.offset.partition(section.axis)[1]
    axes = sorted(
        map(section.axis.__getitem__, known), key=lambda a: (a.tile > 1, known[a.name] == 1)
    )
    if sum(axis.tile > 1 for axis in axes) != 2 or known[axes[-1].name] != ONE:
        return None
    spans = {axis.name: (Expr.of(axis.name), axis.extent) for axis in axes}
    for axis in axes:
        if parts := axis.extent.symbols & section.axis.keys():
            part = section.axis[min(parts)]
            chunk = known.get(part.name, ONE).exact_div(known[axis.name])
            whole = _rejoined(axis, part) or _rejoined_at_run_time(axis, part, chunk, access.buffer)
            if not whole or known.get(part.name) != (whole[0] * known[axis.name]).stride(part.name):
                return None
            spans[axis.name] = whole
            spans.pop(part.name, None)
    # An empty tensor has no descriptor. Its grid or loop is empty too, but a held axis is not.
    if any(section.axis[name].role is Role.HELD and n.symbols for name, (_, n) in spans.items()):
        return None
    outer, inner = axes[-2:]
    aligned = [start, *(known[name] for name in spans if name != inner.name)]
    if isinstance(op, Store):  # The engine writes whole units, even past the end of a row.
        aligned.append(spans[inner.name][1])
    if (
        len(spans) > _MOST_RANK
        or max(outer.tile, inner.tile) > _MOST_BOX
        or inner.tile * dtype.itemsize < _NARROWEST_SWIZZLE
        or any(size.divisor * dtype.itemsize % _ALIGNMENT for size in aligned)
        or not all(size.is_nonnegative for size in aligned)
        or (isinstance(op, Store) and op.first_of)
    ):
        return None
    coordinates, extents = zip(*spans.values(), strict=True)
    steps = tuple(known[name] for name in spans)
    return Window(start, extents, steps, coordinates, (outer.name, inner.name))


def _rejoined(axis: Axis, part: Axis) -> tuple[Expr, Expr] | None:
    """The position along, and length of, an axis that was split into runs of whole tiles."""
    if axis.extent.symbols != {part.name} or part.extent.constant is None:
        return None
    *runs, last = (axis.extent.evaluate({part.name: n}) for n in range(int(part.extent)))
    if len(set(runs)) != 1 or runs[0] % axis.tile or last > runs[0]:
        return None
    return Expr.of(part.name) * runs[0] + axis.name, Expr.of(sum(runs) + last)


def _rejoined_at_run_time(
    axis: Axis, part: Axis, chunk: Expr | None, buffer: Buffer
) -> tuple[Expr, Expr] | None:
    """The same for runs of a run-time length, if they make up some dimensions of the buffer."""
    if chunk is None or chunk.divisor % axis.tile:
        return None
    shape = buffer.type.shape
    for start, stop in combinations(range(len(shape) + 1), 2):
        if axis.extent == part_extent(total := product(shape[start:stop]), chunk, part.name):
            return chunk * part.name + axis.name, total
    return None
