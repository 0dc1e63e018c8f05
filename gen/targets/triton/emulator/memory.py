"""Global memory: bounds, and which elements hold a value."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .....ir.errors import CheckError
from ..program import TensorMap

Array = NDArray[Any]


class Memory:
    """A buffer, and which of its elements hold a value."""

    def __init__(self, name: str, array: Array, *, is_written: bool) -> None:
        flat = array.reshape(-1)
        self.name = name
        self.data = flat.view(np.int8) if flat.dtype.kind in "bu" else flat
        self.written = None if is_written else np.zeros(flat.size, bool)

    def check_whole(self) -> None:
        if self.written is not None and not self.written.all():
            missing = np.flatnonzero(~self.written)
            raise CheckError(
                f"{self.name}[{missing[0]}] is never written ({len(missing)} elements in all)"
            )


@dataclass(frozen=True)
class Pointers:
    memory: Memory
    offsets: Array


@dataclass(frozen=True)
class Descriptor:
    memory: Memory
    start: int
    extents: list[int]
    strides: list[int]
    box: tuple[int, ...]

    @staticmethod
    def of(tensor_map: TensorMap, memory: Memory, sizes: Mapping[str, int]) -> Descriptor:
        start = tensor_map.start.evaluate(sizes)
        extents = [extent.evaluate(sizes) for extent in tensor_map.extents]
        strides = [stride.evaluate(sizes) for stride in tensor_map.strides]
        if any(step * memory.data.itemsize % 16 for step in (start, *strides[:-1])):
            raise CheckError(f"the descriptor {tensor_map.name} is not aligned to 16 bytes")
        return Descriptor(memory, start, extents, strides, tensor_map.box)

    def lanes(self, corner: Sequence[Array]) -> tuple[Pointers, Array]:
        """Of the box at that corner, and which of them are inside the tensor."""
        if not all(self.extents):
            raise CheckError(f"{self.memory.name} is empty, so it has no descriptor to copy with")
        offsets, inside = np.full((1, *self.box), self.start), np.ones((1, *self.box), bool)
        places = zip(corner, np.indices(self.box, sparse=True), strict=True)
        for (at, lane), extent, stride in zip(places, self.extents, self.strides, strict=True):
            offsets += (at.item() + lane) * stride
            inside &= at.item() + lane < extent
        return Pointers(self.memory, offsets), inside


def move(value: Any, how: Callable[[Array], Array]) -> Any:
    return replace(value, offsets=how(value.offsets)) if isinstance(value, Pointers) else how(value)


def _touched(pointers: Pointers, mask: list[Array], verb: str, *others: Array) -> list[Array]:
    """The offsets of the lanes that are on, those lanes, and `others` at the same shape."""
    offsets, on, *rest = np.broadcast_arrays(pointers.offsets, *(mask or [np.array(True)]), *others)
    offsets, memory = offsets[on], pointers.memory
    outside = offsets[(offsets < 0) | (offsets >= len(memory.data))]
    if len(outside):
        raise CheckError(
            f"{verb} {memory.name}[{outside[0]}], out of bounds: it has {len(memory.data)} elements"
        )
    return [offsets, on, *rest]


def load(pointers: Pointers, mask: list[Array], name: str) -> Array:
    """Lanes that are off get what follows the mask, or else a value that spoils any result."""
    offsets, on = _touched(pointers, mask[:1], f"%{name} reads")
    memory = pointers.memory
    if memory.written is not None and not memory.written[offsets].all():
        raise CheckError(f"%{name} reads elements of {memory.name} that nothing has written")
    values = np.full(on.shape, 0x5B if memory.data.dtype.kind == "i" else np.nan, memory.data.dtype)
    values[...] = mask[1] if mask[1:] else values
    values[on] = memory.data[offsets]
    return values


def store(pointers: Pointers, values: Array, mask: list[Array]) -> None:
    offsets, on, values = _touched(pointers, mask, "writes", values)
    memory = pointers.memory
    if memory.written is None:
        raise CheckError(f"writes to the input {memory.name}")
    memory.data[offsets] = values[on]
    memory.written[offsets] = True
