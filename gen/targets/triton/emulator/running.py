"""Control flow. Many blocks run at once, unless they have slots in shared memory."""

from __future__ import annotations

import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .....ir.errors import CheckError
from ..program import Function, Kind, Op, Region, walk
from .memory import Array, Descriptor, Memory, Pointers, move, store
from .shared import Agent, uses_slots
from .values import NUMPY, compute

_BATCH_LANES = 1 << 18
# Yields at each wait, with what it is stuck on or else None, and returns what the region yields.
_Run = Generator[str | None, None, list[Any]]


class _Frame:
    """The values of some blocks. One made for a branch sees only the blocks that took it."""

    def __init__(
        self, count: int, outer: _Frame | None = None, picked: Array | None = None
    ) -> None:
        self.count = count
        self.values: dict[str, Any] = {}
        self._outer = outer
        self._picked = picked

    def __getitem__(self, name: str) -> Any:
        if name not in self.values:
            assert self._outer is not None, f"%{name} is not defined"
            value = self._outer[name]
            self.values[name] = value if self._outer.count == 1 else move(value, self._pick)
        return self.values[name]

    def _pick(self, array: Array) -> Array:
        return array if len(array) == 1 else array[self._picked]

    def narrowed(self, chosen: Array) -> _Frame:
        picked = np.flatnonzero(np.broadcast_to(chosen, self.count))
        return _Frame(len(picked), self, picked)


def run(function: Function, blocks: int, arguments: Sequence[Descriptor | Memory | int]) -> None:
    ops = list(walk(function.body))
    widest = max(math.prod(result.type.shape) for op in ops for result in op.results)
    has_slots = any(op.name == "ttg.memdesc_index" for op in ops)
    batch = 1 if has_slots else max(1, _BATCH_LANES // widest)
    for start in range(0, blocks, batch):
        ids = np.arange(start, min(blocks, start + batch), dtype=np.int32)
        frame = _Frame(len(ids))
        frame.values = {"tt.get_program_id": ids, "tt.get_num_programs": _argument(blocks)}
        for parameter, argument in zip(function.body.arguments, arguments, strict=True):
            frame.values[parameter.name] = _argument(argument)
        try:
            with np.errstate(all="ignore"):
                _run_together([_run_agent(function.body, frame, Agent())])
        except CheckError as error:
            raise CheckError(f"{function.name}: {error}") from None


def _argument(argument: Descriptor | Memory | int) -> Any:
    if isinstance(argument, Memory):
        return Pointers(argument, np.zeros(1, np.int64))
    return argument if isinstance(argument, Descriptor) else np.array([argument], np.int32)


def _run_together(runs: list[_Run]) -> None:
    """Each goes as far as it can, in turn. Clocks, not this order, decide what is a race."""
    while runs:
        stuck, count = [], len(runs)
        for current in list(runs):
            for passed, waiting in enumerate(current):
                if waiting:
                    stuck += [waiting] * (not passed)
                    break
            else:
                runs.remove(current)
        if len(stuck) == count:
            raise CheckError(f"deadlock: nothing will flip {' or '.join(sorted(set(stuck)))}")


def _run_agent(region: Region, frame: _Frame, agent: Agent) -> _Run:
    yield from _run_region(region, frame, agent)
    agent.finish()
    return []


def _run_region(region: Region, frame: _Frame, agent: Agent) -> _Run:
    for position, op in enumerate(region.ops):
        args = [frame[operand.name] for operand in op.operands]
        results: Any = ()
        if op.name == "scf.if":
            if (taken := frame.narrowed(args[0])).count:
                yield from _run_region(op.regions[0], taken, agent)
        elif op.name == "arith.select" and isinstance(args[1], Pointers):
            if args[0].any() != args[0].all():  # Blocks that go together must share a buffer.
                rest = replace(region, ops=region.ops[position:])
                for side in (args[0], ~args[0]):
                    yield from _run_region(rest, frame.narrowed(side), agent)
                return []
            results = [args[1] if args[0].all() else args[2]]
        elif op.name == "scf.for":
            results = yield from _loop(op, args, frame, agent)
        elif op.name == "ttg.warp_specialize":
            _run_together([_run_partition(part, args, frame, agent.fork()) for part in op.regions])
        elif op.name == "ttng.wait_barrier":
            while not agent.passes(args[0], args[1].item()):
                yield f"%{op.operands[0].name}"
            yield None
        elif op.name.startswith("tt.get_"):
            results = [frame[op.name]]
        elif op.name == "tt.split":
            results = np.moveaxis(args[0], -1, 0)
        elif op.name == "tt.store":
            store(args[0], args[1], args[2:])
        elif uses_slots(op, args):
            results = agent.run(op, args)
        elif op.results:  # The others only order what here runs in turn.
            results = [_checked(op, compute(op, op.results[0].type, args))]
        frame.values |= zip((result.name for result in op.results), results, strict=True)
    return [frame[value.name] for value in region.yields]


def _checked(op: Op, value: Any) -> Any:
    (result,) = op.results
    if result.type.kind is not Kind.POINTER:
        value = np.asarray(value).astype(NUMPY[result.type.element], copy=False)
        assert value.shape[1:] == result.type.shape, f"%{result.name} has the wrong shape"
    return value


def _run_partition(region: Region, args: list[Any], outer: _Frame, agent: Agent) -> _Run:
    frame = outer.narrowed(np.array(True))
    frame.values |= zip((value.name for value in region.arguments), args, strict=False)
    return _run_agent(region, frame, agent)


def _loop(op: Op, args: list[Any], frame: _Frame, agent: Agent) -> _Run:
    """Blocks that make the same trips run together."""
    starts, stops, step, *initial = args
    counter, *names = (argument.name for argument in op.regions[0].arguments)
    results = [np.empty((frame.count, *x.shape[1:]), x.dtype) for x in initial]
    for start, stop in sorted({*zip(*np.broadcast_arrays(starts, stops), strict=True)}):
        chosen = np.broadcast_to((starts == start) & (stops == stop), frame.count)
        inner = frame.narrowed(chosen)
        carried = [inner[operand.name] for operand in op.operands[3:]]
        for trip in range(start, stop, step.item()):
            inner.values[counter] = np.array([trip], stops.dtype)
            inner.values |= zip(names, carried, strict=True)
            carried = yield from _run_region(op.regions[0], inner, agent)
        for result, value in zip(results, carried, strict=True):
            result[chosen] = value
    return results
