"""The warp that runs ahead of the others, and has the copy engine fill each slot as it empties."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from .....ir.kernel import Load, Loop, Op, Pointwise
from ..program import Type
from ..sections import Scope
from .shared import Shared
from .walking import Walk


class Loader(Walk):
    def __init__(self, scope: Scope, shared: Shared) -> None:
        block = shared.block
        firsts = {ring.loads[0] for ring in block.rings}
        super().__init__(replace(block.whole, body=_only(block.whole.body, firsts)), scope, shared)

    def _prefetched(self, loop: Loop) -> dict[Load, Pointwise | None]:
        return {}

    def _goes_first(self, op: Op) -> bool:
        return False

    def _step(self, op: Op) -> None:
        if not isinstance(op, Load):
            super()._step(op)
            return
        writer, block, shared = self._writer, self._block, self._shared
        ring = block.ring_of[op.result]
        count, always = self._values[self._counter(ring)], writer.constant(1, Type("i1"))
        writer.stem = ring.name
        shared.wait(shared.empty, ring, count, laps=0 if ring.lent_to else 1)
        full = shared.barrier(shared.full, ring, count)
        expected = sum(map(block.bytes_of, ring.loads))
        writer.effect("ttng.barrier_expect", full, always, count=expected)
        for load in ring.loads:
            writer.stem = load.access.buffer.name
            for group in range(block.groups if block.row.name in load.result.axes else 1):
                first_row = group * block.row.tile // block.groups
                at = self._coordinates(block.windows[load].coordinates, first_row)
                slot = shared.slot(load, shared.position(ring, count), group)
                copy = "ttng.async_tma_copy_global_to_local"
                writer.effect(copy, shared.descriptors[load], *at, slot, full, always)
        self._advance(ring)


def _only(body: Sequence[Op], loads: Container[Load]) -> tuple[Op, ...]:
    """Those loads, inside their loops."""
    kept: list[Op] = []
    for op in body:
        if isinstance(op, Loop) and (inner := _only(op.body, loads)):
            kept.append(replace(op, carries=(), body=inner))
        elif isinstance(op, Load) and op in loads:
            kept.append(op)
    return tuple(kept)
