"""Runs a plan's MLIR under `mlir-runner`, on one file that the child process maps into memory.

The file opens with the run-time sizes and each buffer's offset, so one lowering serves all sizes.
"""

from __future__ import annotations

import signal
import subprocess
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....ir.errors import CheckError
from ....ir.plan import Plan
from ...render import render
from ..base import Sources
from .host import entry_buffers, entry_name
from .printing import memref_type
from .shapes import memref_of
from .toolchain import find_tool, link, lower_to_llvm

_POISON = 0xFF  # A NaN in every float type, and no valid bool.
_FENCE = 0xA5  # Beside each output. Poison there would hide a stray write of what was read astray.
_GAP = 256  # The least room between buffers, and their alignment.


class Runner:
    def __init__(self, plan: Plan, sources: Sources) -> None:
        self._plan = plan
        self._buffers = entry_buffers(plan)
        self._tool = find_tool("mlir-runner")
        texts = [*dict.fromkeys(kernel.text for kernel in sources.kernels), *sources.host.values()]
        self._lowered = lower_to_llvm(plan.name, link([*texts, self._driver()]))

    def _driver(self) -> str:
        """Its header has, for each buffer, an offset and then the dimensions that are not fixed."""
        views, slots = [], 0
        for buffer in self._buffers:
            count = 1 + sum(bool(size.symbols) for size in buffer.type.shape)
            offset, *sizes = range(slots, slots + count)
            views.append({"type": memref_type(memref_of(buffer)), "offset": offset, "sizes": sizes})
            slots += count
        entry = entry_name(self._plan.name)
        return render("linalg/driver.mlir.j2", entry=entry, views=views, slots=slots)

    def __call__(self, arrays: Mapping[str, NDArray[Any]], sizes: Mapping[str, int]) -> None:
        header: list[int] = []
        spans = {}
        end = 8 * sum(1 + buffer.type.rank for buffer in self._buffers)
        for buffer in self._buffers:
            start = (end // _GAP + 2) * _GAP
            end = start + arrays[buffer.name].nbytes
            spans[buffer] = slice(start, end)
            header += [start, *(size.evaluate(sizes) for size in buffer.type.shape if size.symbols)]
        before = np.full(end + _GAP, _POISON, np.uint8)
        before[: 8 * len(header)] = np.array(header, np.int64).view(np.uint8)
        for buffer in (*self._plan.inputs, *self._plan.constants):
            before[spans[buffer]] = arrays[buffer.name].reshape(-1).view(np.uint8)
        for span in map(spans.__getitem__, self._plan.outputs):
            before[span.start - _GAP // 2 : span.stop + _GAP // 2] = _FENCE
            before[span] = _POISON
        after = self._execute(before)
        for buffer in self._plan.outputs:
            array, span = arrays[buffer.name], spans[buffer]
            array[...] = after[span].view(array.dtype).reshape(array.shape)
            after[span] = _POISON
        if not np.array_equal(before, after):
            raise CheckError(f"{self._plan.name} wrote to memory outside its outputs")

    def _execute(self, memory: NDArray[np.uint8]) -> NDArray[np.uint8]:
        command = [self._tool, str(self._lowered), "-O1", "--entry-point-result=void"]
        with tempfile.TemporaryFile() as file:
            memory.tofile(file)
            file.flush()
            result = subprocess.run(command, stdin=file, capture_output=True, errors="replace")
            if result.returncode:
                cause = (result.stdout + result.stderr).strip().partition("\n")[0]
                if result.returncode < 0 and not result.stdout:
                    cause = signal.strsignal(-result.returncode) or cause
                raise CheckError(f"mlir-runner failed on {self._plan.name}: {cause}")
            file.seek(0)
            return np.fromfile(file, np.uint8)
