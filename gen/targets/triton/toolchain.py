"""Compiles kernels with the real compiler, side by side and once. That needs Triton, but no GPU."""

import json
import os
import re
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property

from ....ir.errors import CheckError
from ...cache import cache_path, read_entry, write_entry
from ...progress import progress
from ..base import Compiled
from .architectures import Architecture
from .versions import installed_triton
from .workers import SCRIPT, workers_for

# Variables with these prefixes can change what Triton makes of the same text.
_SETTINGS = ("TRITON_", "LLVM_", "MLIR_", "PTXAS_", "AMDGCN_", "DISABLE_")


@dataclass(frozen=True)
class Binary:
    image: bytes  # A cubin or an hsaco.
    resources: Mapping[str, int]


def _compiler() -> str:
    names = sorted(name for name in os.environ if name.startswith(_SETTINGS))
    settings = [(name, os.environ[name]) for name in names if name != "TRITON_CACHE_DIR"]
    return repr((installed_triton(), settings, SCRIPT.read_bytes()))


def start_compiler() -> None:
    """Has Triton start up while the kernels are still being worked out."""
    workers_for(_compiler())


class Build:
    """Kernels that compile in the background. `kernels` has each one's text under its name."""

    def __init__(
        self, kernels: Mapping[str, str], architecture: Architecture, seconds: float | None = None
    ) -> None:
        self._kernels = kernels
        self._architecture = architecture
        vendor, compiler = architecture.vendor, _compiler()
        request = {
            "target": [vendor.backend, architecture.triton_arch, architecture.warp_size],
            "options": dict(vendor.compile_options),
        }
        deadline = None if seconds is None else time.monotonic() + seconds
        self._entries = {
            text: cache_path("kernels", compiler, repr(request), text) for text in kernels.values()
        }
        self._made: dict[str, Future[bytes | str] | bytes] = {
            text: read_entry(entry)
            or workers_for(compiler).submit({**request, "text": text, "deadline": deadline})
            for text, entry in self._entries.items()
        }

    @cached_property
    def outcomes(self) -> dict[str, Binary | CheckError]:
        """Waits for them all. What was not done in `seconds` is an error."""
        made: dict[str, bytes | str] = {}
        with progress("compiling", len(self._made)) as advance:
            for text, found in self._made.items():
                made[text] = result = found.result() if isinstance(found, Future) else found
                if isinstance(found, Future) and isinstance(result, bytes):
                    write_entry(self._entries[text], result)
                advance()
        return {name: self._outcome(name, made[text]) for name, text in self._kernels.items()}

    def _outcome(self, name: str, made: bytes | str) -> Binary | CheckError:
        if isinstance(made, bytes):
            resources, _, image = made.partition(b"\n")
            return Binary(image, json.loads(resources))
        lines = made.strip().splitlines() or ["it crashed"]
        cause = next((line for line in lines if "error" in line.lower()), lines[-1])
        cause = re.sub(r"[^\s\"']*kernel\.ttgir", f"{name}.ttgir", cause)
        return CheckError(f"Triton rejects {name} for {self._architecture.name}: {cause}")

    def binaries(self) -> dict[str, Binary]:
        binaries = {}
        for name, made in self.outcomes.items():
            if isinstance(made, CheckError):
                raise made
            binaries[name] = made
        return binaries


def build_kernels(
    kernels: Mapping[str, str], architecture: Architecture, seconds: float | None = None
) -> dict[str, Binary | CheckError]:
    return Build(kernels, architecture, seconds).outcomes


def require_binaries(kernels: Mapping[str, str], architecture: Architecture) -> dict[str, Binary]:
    return Build(kernels, architecture).binaries()


def compile_kernels(kernels: Mapping[str, str], architecture: Architecture) -> list[Compiled]:
    binaries, tool = require_binaries(kernels, architecture), f"Triton {installed_triton()}"
    return [Compiled(name, tool, binary.resources) for name, binary in binaries.items()]
