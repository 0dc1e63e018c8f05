"""Compiles the `kernel.ttgir` of each numbered folder with stock Triton, into its `binary`.

It runs as a script, and forks for each kernel, because Triton aborts on some invalid IR. A `binary`
is a line of JSON with the resources, and then the image. A line is printed as each kernel ends.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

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


def _compile(request: dict[str, Any]) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    target = GPUTarget(*request["target"])
    kernel = triton.compile("kernel.ttgir", target=target, options=request["options"])
    resources = (_nvidia if target.backend == "cuda" else _amd)(kernel)
    resources["shared_bytes"] = kernel.metadata.shared
    Path("draft").write_bytes(json.dumps(resources).encode() + b"\n" + kernel.kernel)
    Path("draft").rename("binary")


def _child(folder: Path, request: dict[str, Any], deadline: float | None) -> NoReturn:
    try:
        os.chdir(folder)
        log = os.open("log", os.O_WRONLY | os.O_CREAT, 0o600)
        os.dup2(log, 1)
        os.dup2(log, 2)
        if deadline is not None:
            signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-3))
        _compile(request)
    except Exception as error:
        print(*traceback.format_exception_only(error), file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def main(request: dict[str, Any], root: Path) -> None:
    deadline = None if request["seconds"] is None else time.monotonic() + request["seconds"]
    os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")  # It would put our paths in the image.
    from triton.runtime.cache import triton_key

    triton_key()  # It hashes the whole compiler, once for all the children.
    cores = len(os.sched_getaffinity(0))
    waiting = sorted(root.glob("[0-9]*"), key=lambda folder: -int(folder.name))
    running: dict[int, Path] = {}
    while waiting or running:
        if waiting and len(running) < cores:
            folder = waiting.pop()
            running[os.fork() or _child(folder, request, deadline)] = folder
            continue
        child, status = os.wait()
        folder = running.pop(child)
        if os.waitstatus_to_exitcode(status) == -signal.SIGALRM:
            (folder / "log").write_text("it ran out of time")
        print(flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
