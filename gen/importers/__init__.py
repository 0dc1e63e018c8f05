"""Graphs from files, and back. `pytorch` is apart, because it imports torch."""

from __future__ import annotations

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from ...ir.errors import ArgumentError, GraphError, MissingToolError
from ...ir.graph import Graph
from ...ir.names import printable
from ..atomic import replace_file
from .document import LineError, read_json, read_yaml, unseen_cause
from .reader import read_graph
from .writer import to_json, to_yaml

MAX_FILE_BYTES = 256 << 20

_FORMATS = {
    ".yaml": (read_yaml, to_yaml),
    ".yml": (read_yaml, to_yaml),
    ".json": (read_json, to_json),
}
_TOO_LARGE = f"is over the limit of {MAX_FILE_BYTES >> 20} MiB for a graph file"


def load(path: str | os.PathLike[str]) -> Graph:
    """Reads YAML, JSON or ONNX, which runs no code; or runs `.pt2` or `file.py:name`."""
    stem, colon, name = os.fspath(path).rpartition(":")
    is_script = bool(colon) and stem.endswith(".py")
    file = Path(stem if is_script else path)
    text = ""
    try:
        if file.is_dir():
            raise GraphError(f"{file}: is a directory, not a graph file")
        size = file.stat().st_size
        if is_script:
            from .script import load_script

            return load_script(file, name)
        if file.suffix.lower() == ".onnx":
            return _load_onnx(file)
        if file.suffix.lower() == ".pt2":
            return _load_exported(file)
        if file.suffix.lower() not in _FORMATS:
            raise GraphError(f"{file}: a graph is .yaml, .yml, .json, .onnx, .pt2 or file.py:name")
        if size > MAX_FILE_BYTES:
            raise GraphError(f"{file}: {_TOO_LARGE}")
        read, _ = _FORMATS[file.suffix.lower()]
        text = _read_text(file)
        with collector_paused():
            return read_graph(read(text) if text.strip() else None, printable(file.stem))
    except OSError as error:
        raise GraphError(f"{file}: {error.strerror}") from None
    except LineError as error:
        cause = printable(re.sub(r"(\S{100})\S+", r"\1...", str(error)))  # It quotes the file.
        raise GraphError(f"{file}:{error.line}: {cause}{unseen_cause(text)}") from None


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Writes YAML or JSON, by the suffix. The file is replaced whole or not at all."""
    file = Path(path)
    if file.suffix.lower() not in _FORMATS:
        raise ArgumentError(f"{file}: a graph is saved as .yaml, .yml or .json")
    _, write = _FORMATS[file.suffix.lower()]
    data = write(graph).encode()
    if len(data) > MAX_FILE_BYTES:
        raise ArgumentError(f"{file}: {_TOO_LARGE}; pass large tensors as inputs")
    replace_file(file, data)


def _load_onnx(file: Path) -> Graph:
    with collector_paused():
        try:
            from .onnx import from_onnx
        except ModuleNotFoundError:
            raise MissingToolError(f"{file}: reading it needs onnx: pip install onnx") from None
        return from_onnx(file)


def _load_exported(file: Path) -> Graph:
    if find_spec("torch") is None:
        raise MissingToolError(f"{file}: reading it needs PyTorch: pip install torch")
    from .exported import load_exported

    return load_exported(file)


def _read_text(file: Path) -> str:
    with file.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)  # A pipe or a device does not tell its size.
    if len(data) > MAX_FILE_BYTES:
        raise GraphError(f"{file}: {_TOO_LARGE}")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LineError(line, "the text is not UTF-8; save the file in that encoding") from None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Loading makes many objects and no garbage; searching them for cycles doubles its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
