"""Finds this machine's GPU, and loads a bundle's launcher to run on it."""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...ir.errors import ArgumentError, MissingToolError, UnsupportedError
from ..bundle import Bundle
from ..bundle_folder import write_bundle
from ..cache import cache_path
from ..constants import CONSTANTS_FILE
from ..progress import progress
from ..targets import find_target
from ..targets.triton.launcher import LAUNCHER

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


def load_launcher(bundle: Bundle) -> Callable[..., Any]:
    """The bundle's own `run`, with its kernels compiled."""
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
    with progress("compiling", len(bundle.manifest.distinct_kernels)) as advance:
        module.compile_kernels(advance)
    run: Callable[..., Any] = module.run
    return run
