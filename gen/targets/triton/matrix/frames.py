"""The frames of a section with products. Each tensor has one or two dimensions, rows first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .....ir.kernel import Load, Section, Store, Tile, axes_of, walk
from .....ir.layouts import Sliced
from ..joins import Join
from ..layouts import coalesced, vector_length
from ..program import Frame
from .cores import Instruction


class MatrixFrames:
    def __init__(
        self, section: Section, instruction: Instruction, warps: tuple[int, int], warp_size: int
    ) -> None:
        self._section = section
        self._instruction = instruction
        self._warps = warps
        self._warp_size = warp_size
        self.row = section.dots[0].row
        self.joins: Mapping[Load | Store, Join] = {}
        self._loads = {op.result: op for op in walk(section.body) if isinstance(op, Load)}

    def tiled(self, axes: Iterable[str]) -> tuple[str, ...]:
        """Those that tensors have a dimension for: the row, then depths, then columns."""
        columns = [dot.column for dot in self._section.dots]
        found = (name for name in axes if self._section.axis[name].tile > 1)
        return tuple(sorted(found, key=lambda name: (name != self.row, name in columns)))

    def accumulator(self, column: str) -> Frame:
        tiles = self._section.shape((self.row, column))
        layout = self._instruction.result_layout(self._warps, tiles[1], self._warp_size)
        return Frame((self.row, column), tiles, layout)

    def home(self, tile: Tile) -> Frame:
        dims = self.tiled(tile.axes)
        if len(dims) == 2 and tile in self._loads:
            return self.coalesced(self._loads[tile], dims)
        return self.natural(tile.axes)

    def natural(self, axes: Iterable[str]) -> Frame:
        """Where tiles with these axes are computed, unless they are a right operand."""
        columns = [name for name in self.tiled(axes) if name != self.row]
        return own_frame(self.accumulator((columns or [self._section.dots[0].column])[-1]), axes)

    def of_store(self, store: Store) -> Frame:
        """Straight from the accumulator, where its threads already write whole sectors."""
        dims = self.tiled(store.axes)
        if len(dims) == 2:
            run = vector_length(store.access, dims[1], self._section.axis[dims[1]].extent)
            fills_sectors = run > 1 and store.value.dtype.itemsize >= 4
            is_paired = self._instruction.family in ("wgmma", "mma") and not fills_sectors
            if is_paired or store.access.offset.stride(self.row) == 1:
                return self.coalesced(store, dims)
        return self.natural(store.axes)

    def coalesced(self, op: Load | Store | None, dims: tuple[str, ...]) -> Frame:
        """For an access, if there is one; else with whole vectors along the first dimension."""
        first, vector = 0, 8
        if op is not None:
            first = int(op.access.offset.stride(dims[0]) != 1)
            vector = vector_length(op.access, dims[first], self._section.axis[dims[first]].extent)
        tiles, warps = self._section.shape(dims), self._warps[0] * self._warps[1]
        return Frame(
            dims, tiles, coalesced(tiles, first, vector, warps, self._warp_size, [False] * 2)
        )

    def is_matrix(self, op: Load | Store) -> bool:
        return len(self.tiled(axes_of(op))) == 2


def own_frame(frame: Frame, axes: Iterable[str]) -> Frame:
    """A slice of the frame, for a tile that lacks a dimension. A slice holds no copies."""
    present = set(axes)
    if len(frame.dims) == 1 or present.issuperset(frame.dims):
        return frame
    kept = int(frame.dims[1] in present)
    return Frame((frame.dims[kept],), (frame.tiles[kept],), Sliced(1 - kept, frame.layout))
