"""Replays a compiled graph as a CUDA graph, and never overwrites a result that is still held.

A recording reads each input where it lay when recorded. An input that is seen to move is copied
to a fixed place from then on. Results are the recording's own memory, so it is replayed only once
they have all been dropped; until then another recording serves, or the kernels are launched singly.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import torch
from torch import fx

from ..importers import collector_paused
from ..importers.fx import label, writes
from .nodes import aliases, example, is_number, tensors_of
from .strides import is_dense, reinterpret

T = TypeVar("T")
Program = Callable[[list[Any]], Any]

_MOST_RECORDINGS = 3  # For one set of sizes. Each has its own copy of every intermediate.
_MOST_ATTEMPTS = 12
_MOST_SHAPES = 16
_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_holders = torch._C._storage_Use_Count
_address = torch.Tensor.data_ptr


@cache
def _side_stream(device: int) -> Any:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def capture(call: Callable[[], T]) -> tuple[torch.cuda.CUDAGraph, T]:
    """As `torch.cuda.graph`, but leaves the allocator's cache and other threads alone."""
    graph = torch.cuda.CUDAGraph()
    # Collecting an old graph while recording would spoil the new one.
    with collector_paused(), torch.cuda.stream(_side_stream(torch.cuda.current_device())):
        torch.cuda.current_blas_handle()  # type: ignore[no-untyped-call]  # Outlives the graph.
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            return graph, call()
        finally:
            graph.capture_end()


def obstacle(graph: fx.Graph, device: torch.device) -> str | None:
    """Why the graph cannot be recorded."""
    for node in graph.nodes:
        name = label(node) if node.op == "call_function" else f"the input {node.name}"
        value = example(node)
        if isinstance(value, torch.Tensor) and node.users and value.device != device:
            is_seed = node.op != "placeholder" and "attention" in str(node.args[0:1])
            if not is_seed:
                return f"{name} is on {value.device}"
        if node.op != "call_function" or (is_number(node) and not hasattr(node.target, "tags")):
            continue
        if hasattr(node.target, "py_kernels") and name.split(".")[0] not in ("aten", "prims"):
            return f"{name} is not one of PyTorch's own ops"
        operands = [t for arg in node.all_input_nodes[1:] for t in tensors_of(arg)]
        if name.startswith("aten.index"):
            if name != "aten.index_fill" and any(t.dtype is torch.bool for t in operands):
                return f"{name} waits for a mask's values"
        elif _WAITS & set(getattr(node.target, "tags", ())):
            return f"{name} waits for a tensor's values"
    return None


def written_inputs(graph: fx.Graph) -> set[int]:
    inputs = {node: number for number, node in enumerate(graph.find_nodes(op="placeholder"))}
    written = set()
    for node in filter(writes, graph.nodes):
        while node not in inputs and (writes(node) or aliases(node)):
            node = node.all_input_nodes[0]
        written |= {inputs[node]} if node in inputs else set()
    return written


class _Recording:
    def __init__(
        self, program: Program, args: list[Any], tensors: Sequence[int], moving: Collection[int]
    ) -> None:
        self.fixed = [at for at in tensors if at not in moving]
        self.addresses = [_address(args[at]) for at in self.fixed]
        self._moving = list(moving)
        self._places = [torch.empty_like(args[at]) for at in self._moving]
        given = list(args)
        for at, place in zip(self._moving, self._places, strict=True):
            given[at] = place
        self._graph, results = capture(lambda: program(list(given)))
        inputs = {given[at].untyped_storage()._cdata: at for at in tensors}
        self._results = [self._maker(result, given, inputs) for result in results]
        owned = {r.untyped_storage()._cdata for r in results if isinstance(r, torch.Tensor)}
        self._storages = list(owned - inputs.keys())
        del results
        self._idle = list(map(_holders, self._storages))

    @staticmethod
    def _maker(result: Any, given: list[Any], inputs: dict[int, int]) -> Program:
        if not isinstance(result, torch.Tensor):
            return lambda args: result
        shape, steps = result.shape, result.stride()
        at = inputs.get(result.untyped_storage()._cdata)
        if at is None:
            return lambda args: reinterpret(result, shape, steps, 0)
        at = next((number for number, arg in enumerate(given) if arg is result), at)
        if given[at] is result:
            return lambda args: args[at]
        offset = result.storage_offset() - given[at].storage_offset()
        return lambda args: args[at].as_strided(shape, steps, args[at].storage_offset() + offset)

    def moved(self, args: list[Any]) -> list[int]:
        now = [_address(args[at]) for at in self.fixed]
        if now == self.addresses:
            return []
        return [at for at, a, b in zip(self.fixed, now, self.addresses, strict=True) if a != b]

    @property
    def is_idle(self) -> bool:
        return list(map(_holders, self._storages)) == self._idle

    def replay(self, args: list[Any]) -> list[Any]:
        if self._moving:
            torch._foreach_copy_(self._places, [args[at] for at in self._moving])
        self._graph.replay()
        results = [make(args) for make in self._results]
        args.clear()
        return results


@dataclass
class _Recordings:
    """For one set of sizes, on one stream."""

    kept: list[_Recording] = field(default_factory=list)
    moving: set[int] = field(default_factory=set)
    attempts: int = 0


class Replayer:
    def __init__(self, program: Program, graph: fx.Graph, device: torch.device) -> None:
        self._program = program
        self._device = device
        inputs = list(enumerate(map(example, graph.find_nodes(op="placeholder"))))
        self._tensors = [at for at, value in inputs if isinstance(value, torch.Tensor)]
        self._numbers = [at for at, value in inputs if not isinstance(value, torch.Tensor)]
        self._written = written_inputs(graph)
        self._known: dict[tuple[Any, ...], _Recordings] = {}
        self._lock = threading.Lock()

    def __call__(self, args: list[Any]) -> Any:
        stream = torch._C._cuda_getCurrentRawStream(self._device.index)
        if torch.cuda.is_current_stream_capturing():
            return self._program(args)
        key = (stream, *(args[at] for at in self._numbers))
        with self._lock:
            if (recording := self._find(key, args)) is not None:
                return recording.replay(args)
        return self._program(args)

    def _find(self, key: tuple[Any, ...], args: list[Any]) -> _Recording | None:
        if (known := self._known.get(key)) is None:  # The first call loads the kernels.
            if len(self._known) < _MOST_SHAPES:
                self._known[key] = _Recordings()
            return None
        moved: list[int] = []
        for recording in known.kept:
            if recording.is_idle and not (moved := recording.moved(args)):
                return recording
        if known.attempts == _MOST_ATTEMPTS:
            return None
        known.moving |= {at for at in moved if at not in self._written and is_dense(args[at])}
        known.kept = [kept for kept in known.kept if known.moving.isdisjoint(kept.fixed)]
        if len(known.kept) == _MOST_RECORDINGS:
            return None
        known.attempts += 1
        torch.cuda.empty_cache()  # A recording has its own pool, which cannot draw on the cache.
        with torch.cuda.device(self._device):
            known.kept.append(_Recording(self._program, args, self._tensors, known.moving))
        return known.kept[-1]
