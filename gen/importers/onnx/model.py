"""A model's inputs, weights and outputs, around the translation of its nodes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto

from ....ir.builder import Value
from ....ir.errors import ArgumentError, GraphError, UnsupportedError
from ....ir.expr import Expr
from ....ir.graph import Graph
from ....ir.names import Namer, printable
from ....ir.types import TensorType, parse_size
from .files import DAMAGED, dtype_of
from .folding import FoldingBuilder
from .translation import Scope, Translator, label, opsets_of


def translate_model(
    model: ModelProto,
    file: Path | None,
    constants: Mapping[str, Any],
    sizes: Mapping[str, int | str],
) -> Graph:
    graph = model.graph
    for part, present in (("outputs", graph.output), ("opset", model.opset_import)):
        if not present:
            raise GraphError(f"{DAMAGED}: it names no {part}")
    declared = [info.name for info in graph.input]
    for name in constants.keys() - declared:
        raise ArgumentError(
            f"there is no input {name!r}; there are {', '.join(map(label, declared))}"
        )
    stored = {tensor.name for tensor in graph.initializer}
    names = [*declared, *stored, *(name for node in graph.node for name in node.output)]
    if len(labels := set(map(label, names))) < len(set(names)):
        raise GraphError(f"{DAMAGED}: a name is not UTF-8, and would read as another")
    builder = FoldingBuilder(printable(file.stem) if file else label(graph.name), labels)
    translator = Translator(builder, model, file)
    scope = Scope(opsets_of(model))

    inputs = [info for info in graph.input if info.name in constants or info.name not in stored]
    size_of = _sizes([info for info in inputs if info.name not in constants], sizes)
    for info in inputs:
        scope.values[info.name] = None
        with translator.noting_refusal(f"input {info.name!r}", scope):
            if info.name in constants:
                scope.values[info.name] = _bound(builder, info, constants[info.name])
            else:
                dtype = dtype_of(_tensor_type(info).elem_type)
                shape = tuple(size_of[spelling] for spelling in _dimensions(info))
                scope.values[info.name] = builder.input(label(info.name), TensorType(dtype, shape))

    outputs = translator.whole_graph(graph, scope)
    pairs = zip(outputs, graph.output, strict=True)
    return builder.build(*(_named(builder, x, label(info.name)) for x, info in pairs)).pruned()


def _named(builder: FoldingBuilder, value: Value, name: str) -> Value:
    if name in builder.nodes or name in builder.inputs:
        return builder.value(name)
    return value.copy(name=name)


def _tensor_type(info: ValueInfoProto) -> Any:
    kind = info.type.WhichOneof("value")
    if kind is None:
        raise GraphError("it has no type")
    if kind != "tensor_type":
        raise UnsupportedError(f"graphs have no {kind.replace('_', ' ')}")
    if not info.type.tensor_type.HasField("shape"):
        raise UnsupportedError("the model does not give its rank")
    return info.type.tensor_type


def _dimensions(info: ValueInfoProto) -> list[int | str]:
    """One with neither a size nor a name is named after its place."""
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else label(dim.dim_param)
        if dim.dim_param not in ("", "?")
        else f"{label(info.name)}_{position}"
        for position, dim in enumerate(info.type.tensor_type.shape.dim)
    ]


def _sizes(inputs: list[ValueInfoProto], given: Mapping[str, int | str]) -> dict[int | str, Expr]:
    """What each spelling of a dimension stands for."""
    spellings = dict.fromkeys(spelling for info in inputs for spelling in _dimensions(info))
    plain = {text for text in spellings if isinstance(text, str) and text.isidentifier()}
    namer = Namer(plain)

    def read(spelling: int | str) -> Expr:
        with suppress(GraphError):  # Exporters write sums such as `past + length`.
            if (size := parse_size(spelling)).symbols <= plain:
                return size
        return Expr.of(namer.identifier(re.sub(r"\+", " plus ", str(spelling))))

    found = {spelling: read(spelling) for spelling in spellings}
    symbols = sorted({symbol for size in found.values() for symbol in size.symbols})
    for name in given.keys() - symbols:
        raise ArgumentError(f"there is no size {name!r}; there are {', '.join(symbols) or 'none'}")
    replacements = {name: parse_size(size) for name, size in given.items()}
    return {spelling: size.substitute(replacements) for spelling, size in found.items()}


def _bound(builder: FoldingBuilder, info: ValueInfoProto, given: Any) -> Value:
    dtype, wanted = dtype_of(_tensor_type(info).elem_type), _dimensions(info)
    problem = ArgumentError(f"the constant for input {info.name!r} must be {dtype}{wanted}")
    try:
        array = np.asarray(given)
        converted = array.astype(dtype.numpy, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise problem from None
    fits = array.ndim == len(wanted) and all(
        isinstance(size, str) or size == actual
        for size, actual in zip(wanted, array.shape, strict=True)
    )
    if not fits or not (dtype.is_float or np.array_equal(array, converted)):
        raise problem
    builder.stem = label(info.name)
    value = builder.stored(dtype, array.shape, converted.tobytes())
    builder.christen(value, builder.stem, is_reserved=True)
    return value
