"""Finds and runs MLIR's stock tools."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from ....ir.errors import CheckError, MissingToolError
from ...atomic import replace_file
from ...cache import cache_path

_VERSIONS = (22, 23, 24, 25)

# libm goes before the LLVM lowering, whose expm1 and log1p lose small arguments. It has no rsqrt,
# and not every C runtime can round to bf16, so both are expanded.
LOWERING = (
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--math-expand-ops=ops=rsqrt",
    "--arith-expand=include-bf16=true",
    "--convert-math-to-libm",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)


def find_tool(name: str) -> str:
    """A version known to be new enough comes before the plain name, which may be any."""
    for candidate in (*(f"{name}-{version}" for version in _VERSIONS), name):
        if path := shutil.which(candidate):
            return path
    raise MissingToolError(
        f"{name} was not found; install MLIR {_VERSIONS[0]} "
        f"(Debian: apt-get install mlir-{_VERSIONS[0]}-tools) or put its bin folder on PATH"
    )


def tool_version() -> str:
    banner = subprocess.run([find_tool("mlir-opt"), "--version"], capture_output=True, text=True)
    version = re.search(r"version (\S+)", banner.stdout)
    return f"mlir-opt {version[1]}" if version else "mlir-opt"


def optimise(file: str, text: str, *flags: str) -> str:
    """What `mlir-opt` prints for `text`. `file` names it in an error."""
    result = subprocess.run(
        [find_tool("mlir-opt"), *flags], input=text, capture_output=True, encoding="utf-8"
    )
    if result.returncode:
        cause = next((line for line in result.stderr.splitlines() if "error" in line), "")
        cause = cause.replace("<stdin>", file) or result.stderr.partition("\n")[0]
        cause = "it crashed" if result.returncode < 0 else cause
        raise CheckError(f"mlir-opt rejects {file}: {cause}")
    return result.stdout


def link(texts: Iterable[str]) -> str:
    """One module. MLIR has no linker, so declarations of what another file defines are dropped."""
    whole = "\n".join(texts)
    defined = set(re.findall(r"^func\.func @(\w+)", whole, re.MULTILINE))
    return re.sub(
        r"^func\.func private @(\w+).*\n",
        lambda line: "" if line[1] in defined else line[0],
        whole,
        flags=re.MULTILINE,
    )


def lower_to_llvm(name: str, text: str) -> Path:
    """A cached file in the LLVM dialect."""
    tool = Path(find_tool("mlir-opt")).resolve()
    path = cache_path("mlir", text, str(tool), str(tool.stat().st_mtime_ns), *LOWERING)
    if not path.exists():
        replace_file(path, optimise(name, text, *LOWERING).encode())
    return path
