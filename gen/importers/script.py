"""Takes a graph from a Python file, by running it."""

from __future__ import annotations

import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...ir.errors import CodegenError, GraphError
from ...ir.graph import Graph
from ...ir.ops import suggestion


def load_script(path: Path, name: str) -> Graph:
    """`name` is a graph, something to trace, or a function of no arguments that returns either."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # As when Python runs the file, it can import its neighbours.
    try:
        return _graph_named(runpy.run_path(str(path), run_name="_codegen_graph"), name)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        if isinstance(error, SyntaxError) and error.filename == str(path):
            lines.append(error.lineno)
        place = f"{path}:{lines[-1]}" if lines else str(path)
        if isinstance(error, CodegenError):
            raise type(error)(f"{place}: {error}") from error
        raise GraphError(f"{place}: {type(error).__name__}: {error}") from error
    finally:
        if folder in sys.path:
            sys.path.remove(folder)


def _traced(found: Any, name: str) -> Any:
    """The graph of an exported program, or of a model that is paired with example arguments."""
    from torch.export import ExportedProgram

    from .exported import from_exported
    from .pytorch import from_torch

    match found:
        case ExportedProgram():
            return from_exported(found, name)
        case (model, example_args) if callable(model):
            return from_torch(model, example_args, name=name)
    return found


def _graph_named(names: Mapping[str, Any], name: str) -> Graph:
    if name not in names:
        public = [key for key in names if not key.startswith("_")]
        raise GraphError(f"defines no {name!r}{suggestion(name, public)}")
    found = names[name]
    graph = found() if callable(found) else found
    if "torch" in sys.modules:
        graph = _traced(graph, name)
    if not isinstance(graph, Graph):
        verb = "returns" if callable(found) else "is"
        raise GraphError(f"{name} {verb} a {type(graph).__name__}, not a Graph")
    return graph
