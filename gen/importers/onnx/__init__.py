"""Graphs from ONNX models."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnx import ModelProto

from ....ir.errors import ArgumentError, CodegenError
from ....ir.graph import Graph
from . import (  # noqa: F401  Each adds rules.
    contractions,
    control,
    indexing,
    pointwise,
    quantisation,
    reductions,
    resampling,
    sources,
    views,
    windows,
)
from .files import read_model
from .model import translate_model


def from_onnx(
    model: ModelProto | str | os.PathLike[str],
    *,
    constants: Mapping[str, Any] | None = None,
    sizes: Mapping[str, int | str] | None = None,
) -> Graph:
    """`constants` gives inputs a fixed value. `sizes` gives sizes a number, or another name."""
    if isinstance(model, ModelProto):
        return translate_model(model, None, constants or {}, sizes or {})
    if not isinstance(model, str | os.PathLike):
        raise ArgumentError(f"expected an ONNX model or its path, not {type(model).__name__}")
    file = Path(model)
    try:
        return translate_model(read_model(file), file, constants or {}, sizes or {})
    except CodegenError as error:
        raise type(error)(f"{file}: {error}") from None
