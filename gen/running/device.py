"""Finds this machine's GPU, and loads a bundle's launcher to run on it."""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from ...ir.errors import ArgumentError, MissingToolError, UnsupportedError
from ..bundle import Bundle
from ..bundle_folder import write_bundle
from ..cache import cache_path
from ..constants import CONSTANTS_FILE
from ..progress import progress
from ..targets import find_target
from ..targets.triton.launcher import LAUNCHER
from ..targets.triton.target import TritonTarget
from ..targets.triton.toolchain import Build

# Importing torch takes seconds, so it waits until the vendor's driver is known to be there.
_DRIVERS = {"nvidia": "libcuda.so.1", "amd": "/dev/kfd"}


def _has_driver(target: str) -> bool:
    with suppress(KeyError, OSError):
        return Path(_DRIVERS[target]).exists() or bool(ctypes.CDLL(_DRIVERS[target]))
    return False


def find_gpu(target: str) -> str | None:
    """The architecture of the current GPU, if it is one of the target's."""
    if not _has_driver(target) or importlib.util.find_spec("torch") is None:
        return None
    import torch

    if not torch.cuda.is_available() or bool(torch.version.hip) != (target == "amd"):
        return None
    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    if torch.version.hip:
        return str(properties.gcnArchName).partition(":")[0]
    return f"sm_{properties.major}{properties.minor}"


def require_gpu(target: str) -> str:
    if target not in _DRIVERS:
        raise UnsupportedError(
            f"only {' and '.join(_DRIVERS)} kernels run on a device from Python; "
            f"`codegen.simulate` and `codegen verify` run those for {target} on the CPU"
        )
    gpu = find_gpu(target)
    if gpu is None:
        raise MissingToolError(
            f"there is no {target} GPU that PyTorch can use here; "
            "`codegen.simulate` and `codegen verify` run the kernels on the CPU"
        )
    return gpu


def require_arch(target: str, arch: str | None) -> str:
    """This machine's, which `arch` must be if it is given."""
    find_target(target, arch)
    present = require_gpu(target)
    if arch is not None and arch.lower() != present:
        raise ArgumentError(f"this machine's GPU is {present}, which cannot run kernels for {arch}")
    return present


def _writable_view(data: bytes) -> ctypes.Array[ctypes.c_char]:
    """Torch warns of a read-only buffer, even one that it only copies from."""
    address = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0
    return (ctypes.c_char * len(data)).from_address(address)


@dataclass(frozen=True)
class Launcher:
    run: Callable[..., Any]  # Its first call waits for the kernels, if nothing else has.
    wait: Callable[[], object]

    def ready(self) -> Callable[..., Any]:
        self.wait()
        return self.run


def load_launcher(bundle: Bundle) -> Callable[..., Any]:
    """The bundle's own `run`, with its kernels compiled by its own code."""
    return _as_written(bundle).ready()


def start_launcher(bundle: Bundle, sizes: Mapping[str, int] | None = None) -> Launcher:
    """For a bundle that nobody has edited. It returns while our workers compile the kernels.

    With the first call's `sizes`, the kernels for others are left until a call needs one of them.
    """
    target = find_target(bundle.manifest.target, bundle.manifest.arch)
    assert isinstance(target, TritonTarget)
    if not target.architecture.vendor.has_driver_launch:
        return _as_written(bundle)  # Triton launches only what it has compiled in this process.
    texts = {kernel.name: bundle.files[kernel.file] for kernel in bundle.kernels}
    needed = {k.name: texts[k.name] for k in bundle.kernels if sizes is None or k.runs_at(sizes)}
    first, names, module = Build(needed, target.architecture), list(texts), _import(bundle)
    builds = dict.fromkeys(needed, first)

    def binary(number: int) -> tuple[bytes, int]:
        for name in () if names[number] in builds else (names[number], *names):
            if name not in builds:
                builds[name] = Build({name: texts[name]}, target.architecture)
        made = builds[names[number]].binaries()[names[number]]
        return made.image, made.resources["shared_bytes"]

    vars(module).update(compile_kernels=lambda only=(): first.binaries(), _binary=binary)
    return Launcher(module.run, first.binaries)


def _as_written(bundle: Bundle) -> Launcher:
    module = _import(bundle)

    def wait() -> None:
        with progress("compiling", len(bundle.manifest.distinct_kernels)) as advance:
            module.compile_kernels(advance)

    return Launcher(module.run, wait)


def _import(bundle: Bundle) -> ModuleType:
    binaries = {name: data for name, data in bundle.data.items() if name != CONSTANTS_FILE}
    digests = (hashlib.sha256(data).hexdigest() for data in binaries.values())
    folder = cache_path("bundles", *bundle.files.values(), *digests)
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as aside:
            write_bundle(replace(bundle, data=binaries), Path(aside, "bundle"))
            with suppress(OSError):  # Another process got there first.
                Path(aside, "bundle").rename(folder)
    spec = importlib.util.spec_from_file_location(bundle.manifest.name, folder / LAUNCHER)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if weights := bundle.data.get(CONSTANTS_FILE):  # They go from memory, and are never cached.
        vars(module)["_read_constants"] = lambda: _writable_view(weights)
    return module
