"""How tiles lie in the unified buffer."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .....ir import kernel as k
from .....ir.dtypes import DType
from .....ir.expr import ZERO, Expr
from ..hardware import IN_MEMORY, Element, round_up

LANES = Element.FLOAT.per_repeat
BLOCK_LANES = Element.FLOAT.per_block

# A bool is computed as 0.0 or 1.0, because the vector unit does next to nothing with bytes.
ON_CHIP = IN_MEMORY | {DType.BOOL: Element.FLOAT}


@dataclass(frozen=True, slots=True)
class Layout:
    """Row-major, with rows `pitch` elements apart so that each starts on a block."""

    axes: tuple[str, ...]
    shape: tuple[int, ...]
    pitch: int

    @property
    def padded_shape(self) -> tuple[int, ...]:
        """What an instruction covers. Including the gaps between rows lets it run in one piece."""
        return (*self.shape[:-1], self.pitch) if len(self.shape) > 1 else self.shape or (1,)

    @property
    def lanes(self) -> int:
        return math.prod(self.padded_shape)

    @property
    def capacity(self) -> int:
        """Compare works on whole repeats."""
        return round_up(self.lanes, LANES)

    @property
    def strides(self) -> dict[str, int]:
        return dict(zip(self.axes, dense_strides(self.padded_shape), strict=False))

    def offset(self, lanes: Mapping[str, Expr]) -> Expr:
        return sum((lanes[axis] * stride for axis, stride in self.strides.items()), ZERO)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


class Layouts:
    """Tiles with the same axes have the same layout whatever their types, so casts are flat."""

    def __init__(self, section: k.Section) -> None:
        self._section = section
        self._live = [axis.name for axis in section.axes if axis.tile > 1 or axis.is_ragged]
        self._row_multiple = dict.fromkeys(self._live, BLOCK_LANES)
        for op in k.walk(section.body):
            if isinstance(op, k.Load | k.Store):
                multiple = IN_MEMORY[op.access.buffer.type.dtype].per_block
                for axis in self.live(moved_axes(op))[-1:]:
                    self._row_multiple[axis] = max(self._row_multiple[axis], multiple)

    def live(self, axes: Iterable[str]) -> tuple[str, ...]:
        """In the section's order, and without those that have just one lane."""
        wanted = set(axes)
        return tuple(axis for axis in self._live if axis in wanted)

    def of(self, axes: Iterable[str]) -> Layout:
        live = self.live(axes)
        shape = self._section.shape(live)
        pitch = round_up(shape[-1], self._row_multiple[live[-1]]) if live else BLOCK_LANES
        return Layout(live, shape, pitch)


def moved_axes(op: k.Load | k.Store) -> tuple[str, ...]:
    """A load need not repeat itself along an axis that its access ignores."""
    if isinstance(op, k.Store):
        return op.axes
    access = op.access
    named = access.offset.symbols.union(
        *(guard.symbols for guard in access.guards), *(tile.axes for tile in access.indices)
    )
    return tuple(axis for axis in op.result.axes if axis in named)
