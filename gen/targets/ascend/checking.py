"""Compiles a kernel's file as it stands, with the tools that this machine has."""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from ....ir.errors import CheckError
from ..base import Compiled
from .hardware import BLOCK_BYTES, NPU_ARCH, Memory, Route, as_resources, round_up
from .model_build import build_library, code_of, find_kernels

_DECLARATION = re.compile(r"\bT(?:Que|QueBind|Buf)<\s*TPosition::(\w+)[^>]*>\s*(\w+)")
_INIT_BUFFER = re.compile(r"\.InitBuffer\(\s*(\w+),\s*(?:(\d+),\s*)?(\d+)\)")
_MEMORY_AT = {route.positions[0]: route.memory for route in Route}


def check_kernel(name: str, file: str, text: str) -> list[Compiled]:
    if name not in find_kernels(text):
        raise CheckError(f"{file} does not define the kernel {name}")
    build_library({file: text})
    reserved = Counter[Memory]()
    for stretch in re.split(r"\bTPipe\s+\w+;", code_of(text)):
        reserved |= _reserved(stretch)
    for memory, nbytes in reserved.items():
        if nbytes > memory.nbytes:
            raise CheckError(f"{file} reserves {nbytes} of {memory.name}'s {memory.nbytes} bytes")
    tools = ["g++"]
    if bisheng := shutil.which("bisheng"):
        _compile_for_device(bisheng, file, text)
        tools.append("bisheng")
    return [Compiled(name, tool, as_resources(reserved)) for tool in tools]


def _reserved(text: str) -> Counter[Memory]:
    positions = {home: position for position, home in _DECLARATION.findall(text)}
    reserved = Counter[Memory]()
    for home, slots, size in _INIT_BUFFER.findall(text):
        memory = _MEMORY_AT.get(positions.get(home, ""), Memory.UB)
        reserved[memory] += int(slots or 1) * round_up(int(size), BLOCK_BYTES)
    return reserved


def _compile_for_device(bisheng: str, file: str, text: str) -> None:
    with tempfile.TemporaryDirectory(prefix="codegen-bisheng-") as folder:
        source = Path(folder, Path(file).stem + ".asc")  # The suffix selects the language.
        source.write_text(text, encoding="utf-8")
        command = [bisheng, f"--npu-arch={NPU_ARCH}", "-c", source.name, "-o", "kernel.o"]
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
    if done.returncode:
        raise CheckError(f"bisheng rejected {file}:\n{done.stderr.strip()}")
