"""Times a call on the GPU, as device time and as wall time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch

_FLUSH_BYTES = 256 << 20
_WALL_CALLS = 300
_SETTLING_SECONDS = 0.2  # A capture frees cached memory, and for a while that slows the card.


def device_time_us(call: Callable[[], object], repeats: int = 100) -> float:
    """The median replay of a CUDA graph of the call, with the L2 cache flushed before each."""
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    time.sleep(_SETTLING_SECONDS)
    events = [[torch.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)]
    for start, end in events:
        flush.zero_()
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return 1e3 * statistics.median(start.elapsed_time(end) for start, end in events)


def wall_time_us(call: Callable[[], object], repeats: int = 7) -> float:
    """The time per call of many in a row, host work included; the median of several such runs."""

    def run() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(_WALL_CALLS):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / _WALL_CALLS

    run()
    return 1e6 * statistics.median(run() for _ in range(repeats))
