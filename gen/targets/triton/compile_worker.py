"""Compiles kernels with stock Triton, in a process for each core, since it aborts on invalid IR.

It runs as a script, with a socket for its input. That brings numbered jobs, and takes back each
number with a binary or with what Triton printed. A binary is a line of JSON with the resources,
and then the image.
"""

import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

_IDLE_SECONDS = 30  # After which workers end, and give back their memory.
_PTX_LOAD = re.compile(r"ld\.global\S*?(?:\.v(\d))?\.[bfsu](\d+)\s")
_AMD_LOAD = re.compile(r"(?:global|buffer)_load_(?:dword(?:x(\d))?|b(\d+))\s")
_PTX_MATRIX = re.compile(r"\b(?:wgmma\.mma_async|mma\.sync)\b")
_AMD_MATRIX = re.compile(r"\bv_(?:mfma|wmma)_")


def _nvidia(kernel: Any) -> dict[str, int]:
    from triton import knobs

    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    loads = [
        int(lanes or 1) * int(bits) // 8 for lanes, bits in _PTX_LOAD.findall(kernel.asm["ptx"])
    ]
    return {
        "registers": int(usage["REG"]),
        "spilled_bytes": int(usage["STACK"]),
        "widest_load_bytes": max(loads, default=0),
        "matrix_instructions": len(_PTX_MATRIX.findall(kernel.asm["ptx"])),
    }


def _amd(kernel: Any) -> dict[str, int]:
    assembly = kernel.asm["amdgcn"]
    usage = dict(re.findall(r"\.(\w+):\s+(\d+)", assembly))
    loads = [
        int(bits) // 8 if bits else 4 * int(words or 1)
        for words, bits in _AMD_LOAD.findall(assembly)
    ]
    return {
        "registers": int(usage["vgpr_count"]),
        "spilled_bytes": int(usage["private_segment_fixed_size"]),
        "widest_load_bytes": max(loads, default=0),
        "matrix_instructions": len(_AMD_MATRIX.findall(assembly)),
    }


def _compile(job: dict[str, Any], folder: str) -> bytes:
    import triton
    from triton.backends.compiler import GPUTarget

    os.environ["TRITON_CACHE_DIR"] = folder
    (source := Path(folder, "kernel.ttgir")).write_text(job["text"], encoding="utf-8")
    target = GPUTarget(*job["target"])
    kernel = triton.compile(str(source), target=target, options=job["options"])
    resources = (_nvidia if target.backend == "cuda" else _amd)(kernel)
    resources["shared_bytes"] = kernel.metadata.shared
    return json.dumps(resources).encode() + b"\n" + bytes(kernel.kernel)


class _Worker:
    """It lasts until a kernel fails, since its later kernels compile faster than its first."""

    def __init__(self) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self._folder = tempfile.TemporaryDirectory(prefix="codegen-triton-")
        self._log = Path(self._folder.name, "log")
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=self._work, args=(far_end,), daemon=True)
        self._process.start()
        far_end.close()

    def _work(self, jobs: Connection) -> None:
        self.pipe.close()
        log = os.open(self._log, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        for stream in (0, 1, 2):
            os.dup2(log, stream)
        try:
            while job := jobs.recv():
                os.ftruncate(log, 0)
                if job["deadline"] is not None:
                    seconds = max(job["deadline"] - time.monotonic(), 1e-3)
                    signal.setitimer(signal.ITIMER_REAL, seconds)
                with tempfile.TemporaryDirectory(dir=self._folder.name) as folder:
                    binary = _compile(job, folder)
                signal.setitimer(signal.ITIMER_REAL, 0)
                jobs.send(binary)
        except Exception as error:
            print(*traceback.format_exception_only(error), file=sys.stderr, flush=True)

    def result(self) -> bytes | str:
        try:
            return bytes(self.pipe.recv())
        except (EOFError, OSError):
            self._process.join()
            is_late = self._process.exitcode == -signal.SIGALRM
            return "it ran out of time" if is_late else self._log.read_text(errors="replace")

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()
        self._folder.cleanup()


def _serve(client: Connection) -> None:
    cores = len(os.sched_getaffinity(0))
    waiting: deque[tuple[int, dict[str, Any]]] = deque()
    idle: list[_Worker] = []
    busy: dict[Any, tuple[int, _Worker]] = {}
    while True:
        while waiting and len(busy) < cores:
            (number, job), worker = waiting.popleft(), idle.pop() if idle else _Worker()
            worker.pipe.send(job)
            busy[worker.pipe] = number, worker
        ready = wait([client, *busy], _IDLE_SECONDS if idle else None)
        while idle and not ready:
            idle.pop().end()
        for pipe in ready:
            if pipe is client:
                waiting.append(client.recv())
                continue
            number, worker = busy.pop(pipe)
            client.send((number, made := worker.result()))
            if isinstance(made, bytes):
                idle.append(worker)
            else:
                worker.end()


def main() -> None:
    os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")  # It would put our paths in the image.
    from triton.runtime import cache

    # It would hash the whole compiler, for the key of a cache that is thrown away here.
    cache.triton_key = lambda: ""
    with suppress(EOFError):
        _serve(Connection(0))


if __name__ == "__main__":
    main()
