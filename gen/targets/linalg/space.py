"""Where a section's tiles and buffers lie: its iterators, and the memory that they index.

Iterators stop at the end of their axis, so padding lanes are never visited. That is all that a
`Fill` is for: it makes those lanes leave a reduction unchanged.
"""

from __future__ import annotations

from collections.abc import Mapping

from ....ir import kernel
from ....ir.expr import ONE, ZERO, Expr
from ....ir.kernel import Access, Axis, Role, Section, Tile
from ....ir.names import Namer
from .arithmetic import ELEMENTS, WIDE
from .program import LANE, Alloc, For, MemRef, Place, Range, Reshape, Statement
from .shapes import memref_of, unflatten
from .stages import Storage


class Space:
    def __init__(self, section: Section, storage: Storage, names: Namer) -> None:
        self._section = section
        self._storage = storage
        self._names = names
        self._memrefs: dict[str, MemRef] = {}
        self.setup: list[Alloc | Reshape] = []
        # The axes whose tiles are being visited. A lone tile on the grid needs no loop.
        self.open = {axis.name for axis in section.grid if axis.steps != 1 or axis.tile == 1}

    def start(self, name: str) -> Expr:
        """The first position of the current tile."""
        return Expr.of(_variable(self._section.axis[name])) if name in self.open else ZERO

    def tile_loop(self, name: str, body: list[Statement]) -> For:
        axis = self._section.axis[name]
        return For(_variable(axis), ZERO, (axis.extent,), tuple(body), axis.tile)

    def iterator(self, name: str, *, reduces: bool = False, is_carried: bool = False) -> Range:
        axis, start = self._section.axis[name], self.start(name)
        stops: tuple[Expr, ...] = (axis.extent,)
        if _is_single(axis):
            name, start, stops = name + LANE, ZERO, (ONE,)
        elif name in self.open:
            stops = (start + axis.tile, *stops * axis.is_ragged)
        elif axis.role is Role.LOOP:  # Outside its loop, an axis counts the lanes of the carries.
            used = axis.extent.min(axis.tile)
            stops = (Expr.of(axis.tile), axis.extent) if used.symbols else (used,)
        return Range(name, stops, reduces, start, is_carried)

    def of_tile(self, tile: Tile) -> Place:
        owner = self._storage.home[tile.name]
        axes = [self._section.axis[name] for name in owner.axes]
        axes = [axis for axis in axes if not _is_single(axis)]
        if owner.name not in self._memrefs:
            element = WIDE if owner.name in self._storage.wide else ELEMENTS[owner.dtype]
            shape = tuple(a.extent if a.role is Role.WHOLE else Expr.of(a.tile) for a in axes)
            memref = MemRef(self._names.unique(f"{owner.name}.buffer"), element, shape)
            self._memrefs[owner.name] = memref
            self.setup.append(Alloc(memref))
        indices = tuple(axis.name - self.start(axis.name) for axis in axes)
        return Place(self._memrefs[owner.name], indices)

    def of_access(self, access: Access, gathered: Mapping[str, str]) -> Place:
        """`gathered` names the index value of each of the access's tiles."""
        extents = {axis.name: axis.extent for axis in self._section.axes}
        extents |= {tile.name: self._limit(tile) for tile in access.indices}
        memref, indices = memref_of(access.buffer), unflatten(access, extents)
        if indices is None:
            if memref.name not in self._memrefs:
                name = self._names.unique(f"{memref.name}.flat")
                flat = MemRef(name, memref.element, (access.buffer.type.numel,))
                self._memrefs[memref.name] = flat
                self.setup.append(Reshape(flat, memref, (tuple(range(len(memref.shape))),)))
            memref, indices = self._memrefs[memref.name], (access.offset,)
        return Place(memref, tuple(index.substitute(gathered) for index in indices))

    def _limit(self, index: Tile) -> Expr:
        """A size that a gather's index stays below, as its clamp shows."""
        clamp = self._storage.steps.get(index.name)
        if isinstance(clamp, kernel.Pointwise) and clamp.op == "minimum":
            last = self._storage.steps.get(clamp.operands[1].name)
            if isinstance(last, kernel.Constant):
                return Expr.of(int(last.value) + 1)
            if isinstance(last, kernel.Index):
                return last.value + 1
        return Expr.of(int(index.dtype.limits[1]) + 1)


def _is_single(axis: Axis) -> bool:
    """Whether the loop over its tiles is the loop over its positions."""
    return axis.tile == 1 and axis.role in (Role.GRID, Role.LOOP)


def _variable(axis: Axis) -> str:
    return axis.name if _is_single(axis) else f"{axis.name}.tile"
