"""Turn a typed tensor op graph into fused, readable kernel source."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .gen.api import check, compile, emit, simulate
from .gen.bundle import Bundle
from .gen.bundle_folder import read_bundle, write_bundle
from .gen.fusion.profit import FusionOptions
from .gen.importers import load, save
from .gen.tuning.file import Tuning, TuningWarning
from .ir.builder import Builder, Value
from .ir.errors import (
    ArgumentError,
    CheckError,
    CodegenError,
    GraphError,
    MissingToolError,
    UnsupportedError,
)
from .ir.graph import Graph

if TYPE_CHECKING:
    from .gen.backend import torch_backend
    from .gen.explain import Explanation, explain
    from .gen.importers.onnx import from_onnx
    from .gen.importers.pytorch import from_torch
    from .gen.running.verification import verify, verify_bundle
    from .gen.tuning.tuner import tune

__all__ = [
    "ArgumentError",
    "Builder",
    "Bundle",
    "CheckError",
    "CodegenError",
    "Explanation",
    "FusionOptions",
    "Graph",
    "GraphError",
    "MissingToolError",
    "Tuning",
    "TuningWarning",
    "UnsupportedError",
    "Value",
    "check",
    "compile",
    "emit",
    "explain",
    "from_onnx",
    "from_torch",
    "load",
    "read_bundle",
    "save",
    "simulate",
    "torch_backend",
    "tune",
    "verify",
    "verify_bundle",
    "write_bundle",
]

# Emitting needs none of these, and torch or NumPy takes longer to import than a graph does to emit.
_ON_DEMAND = {
    "Explanation": ".gen.explain",
    "explain": ".gen.explain",
    "from_onnx": ".gen.importers.onnx",
    "from_torch": ".gen.importers.pytorch",
    "torch_backend": ".gen.backend",
    "tune": ".gen.tuning.tuner",
    "verify": ".gen.running.verification",
    "verify_bundle": ".gen.running.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(_ON_DEMAND[name], __name__), name)
    except ModuleNotFoundError as error:
        raise MissingToolError(
            f"codegen.{name} needs {error.name}: pip install {error.name}"
        ) from None
