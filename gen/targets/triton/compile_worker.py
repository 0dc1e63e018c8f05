"""Compiles TTGIR files with stock Triton, and prints each one's resources as a line of JSON.

It runs as a script in a process of its own, because Triton aborts on some invalid IR.
"""

import json
import re
import subprocess
import sys
import tempfile
from typing import Any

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


def main(request: dict[str, Any]) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    target = GPUTarget(*request["target"])
    for path in request["files"]:
        kernel = triton.compile(path, target=target, options=request["options"])
        resources = (_nvidia if target.backend == "cuda" else _amd)(kernel)
        resources["shared_bytes"] = kernel.metadata.shared
        print(json.dumps({"version": triton.__version__, "resources": resources}), flush=True)


if __name__ == "__main__":
    main(json.load(sys.stdin))
