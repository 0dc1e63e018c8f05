"""Compiles kernels with the real compiler, side by side and once. That needs Triton, but no GPU."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ....ir.errors import CheckError
from ...cache import cache_path, read_entry, write_entry
from ...progress import progress
from ..base import Compiled
from .architectures import Architecture
from .versions import installed_triton

_WORKER = Path(__file__).with_name("compile_worker.py")
# Variables with these prefixes can change what Triton makes of the same text.
_SETTINGS = ("TRITON_", "LLVM_", "MLIR_", "PTXAS_", "AMDGCN_", "DISABLE_")


@dataclass(frozen=True)
class Binary:
    image: bytes  # A cubin or an hsaco.
    resources: Mapping[str, int]


def build_kernels(
    kernels: Mapping[str, str], architecture: Architecture, seconds: float | None = None
) -> dict[str, Binary | CheckError]:
    """`kernels` has each one's text under its name. What is not done in `seconds` is an error."""
    vendor = architecture.vendor
    request = {
        "target": [vendor.backend, architecture.triton_arch, architecture.warp_size],
        "options": vendor.compile_options,
    }
    settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
    compiler = repr((installed_triton(), request, settings, _WORKER.read_bytes()))
    entries = {text: cache_path("kernels", compiler, text) for text in kernels.values()}
    built: dict[str, Binary | str] = {}
    for text, entry in entries.items():
        if data := read_entry(entry):
            built[text] = _unpack(data)
    if missing := [text for text in entries if text not in built]:
        for text, made in zip(missing, _run(missing, request | {"seconds": seconds}), strict=True):
            if isinstance(made, bytes):
                write_entry(entries[text], made)
            built[text] = _unpack(made) if isinstance(made, bytes) else made

    def outcome(name: str, made: Binary | str) -> Binary | CheckError:
        if isinstance(made, Binary):
            return made
        cause = made.replace("kernel.ttgir", f"{name}.ttgir")
        return CheckError(f"Triton rejects {name} for {architecture.name}: {cause}")

    return {name: outcome(name, built[text]) for name, text in kernels.items()}


def require_binaries(kernels: Mapping[str, str], architecture: Architecture) -> dict[str, Binary]:
    binaries = {}
    for name, made in build_kernels(kernels, architecture).items():
        if isinstance(made, CheckError):
            raise made
        binaries[name] = made
    return binaries


def compile_kernels(kernels: Mapping[str, str], architecture: Architecture) -> list[Compiled]:
    binaries, tool = require_binaries(kernels, architecture), f"Triton {installed_triton()}"
    return [Compiled(name, tool, binary.resources) for name, binary in binaries.items()]


def _unpack(data: bytes) -> Binary:
    resources, _, image = data.partition(b"\n")
    return Binary(image, json.loads(resources))


def _run(texts: list[str], request: Mapping[str, object]) -> list[bytes | str]:
    """For each text, what the worker made of it, or why it made nothing."""
    with tempfile.TemporaryDirectory(prefix="codegen-triton-") as temporary:
        folders = [Path(temporary, str(number)) for number in range(len(texts))]
        for folder, text in zip(folders, texts, strict=True):
            folder.mkdir()
            (folder / "kernel.ttgir").write_text(text, encoding="utf-8")
        # -P keeps the worker's folder, whose modules have common names, off its import path.
        command = [sys.executable, "-P", str(_WORKER), json.dumps(request), temporary]
        with (
            (log := Path(temporary, "log")).open("wb") as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as worker,
            progress("compiling", len(texts)) as advance,
        ):
            for _ in worker.stdout or ():
                advance()
        return [
            (folder / "binary").read_bytes()
            if (folder / "binary").exists()
            else _cause(folder / "log" if (folder / "log").exists() else log)
            for folder in folders
        ]


def _cause(log: Path) -> str:
    lines = log.read_text(errors="replace").strip().splitlines() or ["it crashed"]
    return next((line for line in lines if "error" in line.lower()), lines[-1])
