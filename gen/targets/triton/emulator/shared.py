"""Slots in shared memory, barriers and asynchronous work, with a check on how they are ordered.

Each agent, a group of warps, has a vector clock. Every access to a slot leaves a stamp, and
another access that conflicts with it must already have that stamp on its clock.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .....ir.errors import CheckError
from ..program import Op
from .memory import Array, load, store
from .values import NUMPY, compute

Clock = dict[Hashable, int]


@dataclass(eq=False)
class _Slot:
    """A tile, or a barrier."""

    name: str
    data: Array | None = None
    written: Clock = field(default_factory=dict)
    read: Clock = field(default_factory=dict)
    needs_fence: bool = False  # Threads wrote it, and the copy engine cannot see that yet.
    arrivals: int = 0  # That flip it.
    arrived: int = 0
    bytes_due: int = 0
    flips: int = 0
    clock: Clock = field(default_factory=dict)  # What those who pass it learn.


@dataclass(frozen=True)
class _View:
    slot: _Slot
    transposed: bool = False


def uses_slots(op: Op, args: list[Any]) -> bool:
    allocates = op.name == "ttg.local_alloc" and not args
    return allocates or op.name in _WAITS or any(isinstance(arg, _View | list) for arg in args)


_WAITS = (
    *("ttng.warp_group_dot_wait", "ttng.async_tma_store_wait", "ttng.fence_async_shared"),
    *("ttg.async_commit_group", "ttg.async_wait", "gpu.barrier"),
)


def _merge(clock: Clock, other: Clock) -> None:
    clock.update({key: max(time, clock.get(key, 0)) for key, time in other.items()})


class Agent:
    """Its threads, products, copies and stores each count their own time, under their own key."""

    def __init__(self, clock: Clock | None = None) -> None:
        self._clock: Clock = dict(clock or {})
        self._started = dict.fromkeys(("threads", "products", "stores", "copies"), 0)
        self._unfenced: list[_Slot] = []
        self._landed = 0  # The groups of copies that each thread has waited for.

    def fork(self) -> Agent:
        return Agent(self._clock)

    def finish(self) -> None:
        if self._clock.get((self, "stores"), 0) < self._started["stores"]:
            raise CheckError("it ends while a store is still reading shared memory")

    def passes(self, barrier: _View, phase: int) -> bool:
        if barrier.slot.flips % 2 == phase:
            return False
        _merge(self._clock, barrier.slot.clock)
        return True

    def run(self, op: Op, args: list[Any]) -> list[Any]:
        view = next((arg for arg in args if isinstance(arg, _View)), _View(_Slot("")))
        match op.name.partition(".")[2]:
            case "local_alloc":
                (buffer,) = op.results
                return [[_Slot(f"%{buffer.name}[{n}]") for n in range(buffer.type.shape[0])]]
            case "memdesc_index":
                return [_View(args[0][args[1].item()])]
            case "memdesc_reshape":
                return [view]
            case "memdesc_trans":
                return [replace(view, transposed=not view.transposed)]
            case "local_load":
                return [self._read(view, "threads")]
            case "local_store":
                self._write(view, args[0], self._stamp("threads"))
                view.slot.needs_fence = True
                self._unfenced.append(view.slot)
            case "warp_group_dot":
                (result,), unit = op.results, "products"
                tiles = [self._read(x, unit) if isinstance(x, _View) else x for x in args]
                if op.attributes["waits"]:
                    self._await(unit)
                return [compute(op, result.type, tiles).astype(NUMPY[result.type.element])]
            case "warp_group_dot_wait":
                self._await("products")
                return args
            case _:
                self._copy_or_signal(op, args, view)
        return []

    def _copy_or_signal(self, op: Op, args: list[Any], view: _View) -> None:
        count = int(op.attributes.get("count", 0))
        match op.name.partition(".")[2]:
            case "init_barrier":
                view.slot.arrivals = count
            case "barrier_expect" | "arrive_barrier":
                self._await("threads")  # Triton gathers the group's threads first.
                _merge(view.slot.clock, self._clock)
                _update(view.slot, 1, count)
            case "async_tma_copy_global_to_local":
                pointers, inside = args[0].lanes(args[1:-3])
                tile, barrier = (
                    load(pointers, [inside, np.array(0)], view.slot.name[1:]),
                    args[-2].slot,
                )
                self._write(view, tile, {barrier: barrier.flips + 1})
                _update(barrier, 0, -tile.nbytes)
            case "async_tma_copy_local_to_global":
                if view.slot.needs_fence:
                    raise CheckError(f"{view.slot.name} is stored with no fence after its writes")
                self._await("threads")
                pointers, inside = args[0].lanes(args[1:-1])
                store(pointers, self._read(view, "stores").reshape(inside.shape), [inside])
            case "async_tma_store_wait":
                self._await("stores")
            case "fence_async_shared":
                while self._unfenced:
                    self._unfenced.pop().needs_fence = False
            case "async_copy_global_to_local":
                tile = load(
                    args[0], [*(args[2:] or [np.array(True)]), np.array(0)], view.slot.name[1:]
                )
                self._write(view, tile, {(self, "copies"): self._started["copies"] + 1})
            case "async_commit_group":
                self._started["copies"] += 1
            case "async_wait":
                self._landed = self._started["copies"] - count
            case "barrier":
                self._await("threads")
                self._clock[self, "copies"] = self._landed

    def _stamp(self, unit: str) -> Clock:
        self._started[unit] += 1
        return {(self, unit): self._started[unit]}

    def _await(self, unit: str) -> None:
        self._clock[self, unit] = self._started[unit]

    def _knows(self, stamps: Clock) -> bool:
        return all(self._clock.get(key, 0) >= time for key, time in stamps.items())

    def _read(self, view: _View, unit: str) -> Array:
        slot = view.slot
        if slot.data is None or not self._knows(slot.written):
            raise CheckError(f"{slot.name} is read before its barrier")
        slot.read |= self._stamp(unit)
        return slot.data.swapaxes(1, 2) if view.transposed else slot.data

    def _write(self, view: _View, tile: Array, stamp: Clock) -> None:
        slot = view.slot
        if not self._knows(slot.read):
            raise CheckError(f"{slot.name} is written while it may still be read")
        tile = tile.reshape(1, *tile.shape[-2:])
        slot.data = tile.swapaxes(1, 2) if view.transposed else tile
        slot.written, slot.read = stamp, {}


def _update(barrier: _Slot, arrivals: int, bytes_due: int) -> None:
    barrier.arrived += arrivals
    barrier.bytes_due += bytes_due
    if barrier.arrived == barrier.arrivals and not barrier.bytes_due:
        barrier.arrived, barrier.flips = 0, barrier.flips + 1
        barrier.clock[barrier] = barrier.flips
