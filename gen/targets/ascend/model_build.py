"""Compiles the CPU model's runtime, and AscendC sources against its headers, into the cache."""

import fcntl
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from ....ir.errors import ArgumentError, CheckError, MissingToolError
from ...cache import cache_path
from ...render import render
from .hardware import Core

_MODEL = Path(__file__).resolve().parent / "model"
_COMMON_FLAGS = ("-std=c++17", "-pipe", "-fno-exceptions", "-fno-rtti", "-ffp-contract=off")
# The runtime is a program that loads a library of kernels, so that kernels link against nothing.
_RUNTIME_FLAGS = (*_COMMON_FLAGS, "-O2", "-fno-math-errno", "-rdynamic")
_KERNEL_FLAGS = (
    *_COMMON_FLAGS,
    "-O0",
    "-shared",
    "-fPIC",
    "-nodefaultlibs",
    "-fmax-errors=5",
    # The device's compiler is a clang, which rejects what g++ only warns of.
    "-Werror=narrowing",
    "-Werror=return-type",
    # By convention, this hides a file's <<<...>>> launch code from a CPU compiler.
    "-DASCENDC_CPU_DEBUG=1",
)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_KERNEL_DEFINITION = re.compile(
    r"(\btemplate\b[^;{}]*?)?(?:\b__cube__\s+)?"
    r"\b__global__\b[^;{}]*?\bvoid\s+(\w+)\s*\([^;{}]*\)\s*\{"
)
_CUBE_MARK = re.compile(r"\b(__cube__|KERNEL_TYPE_AIC_ONLY)\b")


def code_of(source: str) -> str:
    """Without its comments and strings, which may hold any name."""
    return _COMMENT_OR_STRING.sub(" ", source)


def find_kernels(source: str) -> dict[str, Core]:
    """The `__global__` functions that `source` defines, templates aside, and where each runs."""
    code = code_of(source)
    found = list(_KERNEL_DEFINITION.finditer(code))
    ends = [*(definition.start() for definition in found[1:]), len(code)]
    return {
        definition[2]: Core.CUBE
        if _CUBE_MARK.search(code, definition.start(), end)
        else Core.VECTOR
        for definition, end in zip(found, ends, strict=False)
        if not definition[1]
    }


def build_runtime() -> Path:
    """The program that runs kernels. It is built on first use."""
    program = cache_path("ascend-runtime", _compiler(), *_RUNTIME_FLAGS, _model_text("."))
    if not program.exists():
        # The lock only saves others the same long compile; the rename is what makes it safe.
        with program.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not program.exists():
                # As one unit, the standard headers are parsed once and small calls are inlined.
                parts = sorted(path.name for path in (_MODEL / "runtime").glob("*.cpp"))
                unit = {"unit.cpp": "".join(f'#include "{part}"\n' for part in parts)}
                arguments = [*_RUNTIME_FLAGS, "-iquote", str(_MODEL / "runtime"), *unit, "-ldl"]
                _compile(unit, arguments, program)
    return program


def build_library(sources: Mapping[str, str]) -> Path:
    """A shared library of the kernels in `sources`. Files without one serve as headers."""
    files = dict(sorted(sources.items()))
    for name in files:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.name or re.search(r'["\n]', name):
            raise ArgumentError(f"{name!r} is not a plain relative file name")
    drivers = {
        f"ascend_model_driver_{number}.cpp": render(
            "ascend/driver.cpp.j2", file=name, kernels=kernels
        )
        for number, (name, text) in enumerate(files.items())
        if (kernels := find_kernels(text))
    }
    if not drivers:
        raise CheckError(f"no __global__ kernel that is not a template is defined in {list(files)}")
    files |= drivers
    key = [_compiler(), *_KERNEL_FLAGS, _model_text("include"), *files, *files.values()]
    library = cache_path("ascend-kernels", *key)
    if not library.exists():
        _compile(files, [*_KERNEL_FLAGS, "-I", str(_MODEL / "include"), *drivers], library)
    return library


def _compiler() -> str:
    found = shutil.which("g++")
    if found is None:
        raise MissingToolError(
            "the Ascend CPU model needs g++ (C++17) on the PATH; "
            "install it with `apt install g++` or `dnf install gcc-c++`"
        )
    # Resolved, so that the cache tells versions and architectures apart.
    return str(Path(found).resolve())


@cache
def _model_text(folder: str) -> str:
    paths = sorted(path for path in (_MODEL / folder).rglob("*") if path.suffix in {".h", ".cpp"})
    return "\0".join(path.read_text(encoding="utf-8") for path in paths)


def _compile(files: Mapping[str, str], arguments: Sequence[str], product: Path) -> None:
    with tempfile.TemporaryDirectory(dir=product.parent) as temporary:
        folder, built = Path(temporary, "sources"), Path(temporary, "product").absolute()
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        command = ["g++", *arguments, "-o", str(built)]
        result = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        if result.returncode:
            raise CheckError(f"g++ rejected the source:\n{result.stderr.strip() or 'it crashed'}")
        built.replace(product)
