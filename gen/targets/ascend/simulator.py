"""Runs AscendC kernels on the CPU model, which checks them as they go (docs/ascend-model.md)."""

from __future__ import annotations

import json
import operator
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from ....ir.errors import ArgumentError, CheckError
from .hardware import Core
from .model_build import build_library, build_runtime, find_kernels

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A buffer's role, as the runtime spells it.
_INPUT, _OUTPUT, _SCRATCH, _UPDATED = "iosu"
_HOLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Launch:
    kernel: str
    blocks: int
    arguments: tuple[str | int, ...]
    """In the kernel's order: a buffer's name for a pointer, or an integer."""


@dataclass(frozen=True)
class Report:
    """What a run without faults cost, by the model's assumptions."""

    microseconds: float
    busy: Mapping[str, float]
    """The share of the time that each pipe worked, averaged over the cores in use."""
    reserved: Mapping[str, int]
    """The most bytes that any block reserved of each memory: UB, L1, L0A, L0B and L0C."""
    syncs: Mapping[str, int]
    """How many barriers and flag pairs of each kind ran, over all blocks."""


@dataclass(frozen=True)
class Executable:
    library: Path
    kernels: Mapping[str, Core]

    def run(
        self,
        launches: Sequence[Launch],
        buffers: Mapping[str, NDArray[Any]],
        *,
        outputs: Collection[str] = (),
        scratch: Collection[str] = (),
        updated: Collection[str] = (),
        auto_sync: bool = False,
        trace: Path | None = None,
        cores: int = 48,
        timeout: float = 300,
    ) -> Report:
        """Run the launches in order, in a child process. The first fault raises `CheckError`.

        `outputs` and `scratch` start uninitialised, and every byte of an output must be written.
        `updated` buffers start with their contents and may be written. All others are read-only.
        Outputs and updated buffers are filled in place. `cores` counts vector cores; there are
        half as many cube cores. `timeout` is in seconds.
        """
        roles = _roles(buffers, {_OUTPUT: outputs, _SCRATCH: scratch, _UPDATED: updated})
        if cores < 1:
            raise ArgumentError(f"cores must be at least 1, not {cores}")
        job = [f"options {cores} {int(auto_sync)} {int(trace is not None)}"]
        for name, array in buffers.items():
            label = re.sub(r"[^!-~]", "_", name)[:200] or "_"
            job.append(f"buffer {roles[name]} {array.nbytes} {label}")
        job += [self._launch_line(launch, list(buffers)) for launch in launches]

        with tempfile.TemporaryDirectory(prefix="codegen-ascend-") as temporary:
            folder = Path(temporary)
            files = {name: folder / str(number) for number, name in enumerate(buffers)}
            for name, array in buffers.items():
                with files[name].open("wb") as file:
                    if roles[name] in (_INPUT, _UPDATED):
                        _write_sparsely(array, file)
                    file.truncate(array.nbytes)
            self._execute("\n".join(job), folder, timeout)
            for name, array in buffers.items():
                if roles[name] in (_OUTPUT, _UPDATED):
                    _fill(array, files[name])
            if trace is not None:
                shutil.copyfile(folder / "trace.json", trace)
            return Report(**json.loads((folder / "report.json").read_text()))

    def _launch_line(self, launch: Launch, names: list[str]) -> str:
        if launch.kernel not in self.kernels:
            raise ArgumentError(f"no kernel {launch.kernel!r}; there are {', '.join(self.kernels)}")
        if launch.blocks < 0:
            raise ArgumentError(f"{launch.kernel} cannot run on {launch.blocks} blocks")
        on_cube = int(self.kernels[launch.kernel] is Core.CUBE)
        words = [f"launch {launch.kernel} {on_cube} {launch.blocks} {len(launch.arguments)}"]
        for argument in launch.arguments:
            if isinstance(argument, str):
                if argument not in names:
                    raise ArgumentError(f"{launch.kernel} is passed {argument!r}: no such buffer")
                words.append(f"b {names.index(argument)}")
            elif -(2**63) <= argument < 2**63:
                words.append(f"i {operator.index(argument)}")
            else:
                raise ArgumentError(f"{launch.kernel} is passed {argument}, beyond 64 bits")
        return " ".join(words)

    def _execute(self, job: str, folder: Path, timeout: float) -> None:
        command = [build_runtime().absolute(), self.library.absolute()]
        try:
            result = subprocess.run(
                command,
                input=job,
                cwd=folder,
                stderr=subprocess.PIPE,
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise CheckError(f"hang: the kernels were still running after {timeout:g} s") from None
        if result.returncode or not (folder / "report.json").exists():
            ending = f"crash: the model ended with status {result.returncode}"
            raise CheckError(result.stderr.strip() or ending)


def build(sources: Mapping[str, str]) -> Executable:
    """Compile AscendC files, given by name, as they are. The result is cached by content."""
    kernels = {name: core for text in sources.values() for name, core in find_kernels(text).items()}
    return Executable(build_library(sources), kernels)


def _roles(
    buffers: Mapping[str, NDArray[Any]], named: Mapping[str, Collection[str]]
) -> dict[str, str]:
    roles = dict.fromkeys(buffers, _INPUT)
    for role, names in named.items():
        for name in names:
            if name not in buffers:
                raise ArgumentError(f"there is no buffer {name!r} to write")
            if roles[name] not in (_INPUT, role):
                raise ArgumentError(f"{name!r} is in more than one of outputs, scratch and updated")
            if role != _SCRATCH and not buffers[name].flags.writeable:
                raise ArgumentError(f"the array for {name!r} is not writeable")
            roles[name] = role
    return roles


def _write_sparsely(array: NDArray[Any], file: BinaryIO) -> None:
    """Long runs of zeros stay holes in the file, which take neither time nor room."""
    data = array.ravel().view("u1")
    for start in range(0, len(data), _HOLE_BYTES):
        if (part := data[start : start + _HOLE_BYTES]).max():
            file.seek(start)
            file.write(part.data)


def _fill(array: NDArray[Any], file: Path) -> None:
    import numpy as np

    array[...] = np.frombuffer(file.read_bytes(), array.dtype).reshape(array.shape)
