"""Runs clang-format."""

import importlib.util
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from .....ir.errors import MissingToolError

# Comments are left alone, and includes keep their order.
_STYLE = (
    "{BasedOnStyle: Google, IndentWidth: 4, ColumnLimit: 110, DerivePointerAlignment: false, "
    "ReflowComments: false, SortIncludes: Never, AllowShortFunctionsOnASingleLine: None, "
    "AllowShortIfStatementsOnASingleLine: Never, AllowShortLoopsOnASingleLine: false}"
)
_SEPARATOR = "\n// The next file starts here.\n"


@cache
def _binary() -> str:
    """The wheel's own binary; its console script would start a second Python."""
    package = importlib.util.find_spec("clang_format")
    folder = package and package.origin and Path(package.origin).parent / "data" / "bin"
    found = (folder and shutil.which("clang-format", path=folder)) or shutil.which("clang-format")
    if not found:
        raise MissingToolError("clang-format is missing; install it with pip install clang-format")
    return found


def formatted(files: Mapping[str, str]) -> dict[str, str]:
    """All the files go through one process."""
    if not files:
        return {}
    done = subprocess.run(
        [_binary(), f"--style={_STYLE}", "--assume-filename=kernel.cpp"],
        input=f"\n{_SEPARATOR}\n".join(files.values()),
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        raise MissingToolError(f"clang-format failed: {done.stderr.strip()}")
    texts = done.stdout.split(_SEPARATOR)
    return {name: text.strip() + "\n" for name, text in zip(files, texts, strict=True)}
