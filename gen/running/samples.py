"""Random inputs for a graph."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral

import numpy as np

from ...ir.dtypes import DType
from ...ir.errors import ArgumentError
from ...ir.graph import Graph
from ...ir.ops.assembly import Gather, Take
from ...ir.types import MAX_ELEMENTS
from .arrays import Array


def choose_sizes(graph: Graph, given: Mapping[str, int], default: int) -> dict[str, int]:
    for name in given.keys() - graph.sizes.keys():
        known = ", ".join(graph.sizes) or "none"
        raise ArgumentError(f"{graph.name} has no run-time size {name!r}; it has {known}")
    for name, size in given.items():
        if not isinstance(size, Integral) or size < 0:
            raise ArgumentError(f"the size {name} must be a whole number, not {size!r}")
    sizes = {name: int(given.get(name, default)) for name in graph.sizes}
    for name, declared in graph.inputs.items():
        shape = declared.concrete_shape(sizes)
        if min(shape, default=0) < 0:
            raise ArgumentError(f"input {name!r} would be {list(shape)}, with a negative size")
        if math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
            raise ArgumentError(f"input {name!r} would be {list(shape)}, which is too large")
    return sizes


def integer_bound(graph: Graph, sizes: Mapping[str, int]) -> int:
    """Positions below it fit every gather's table."""
    tables = [
        graph.types[str(node.args[0])].shape[node.op.axis].evaluate(sizes)
        for node in graph.nodes
        if isinstance(node.op, Gather | Take)
    ]
    return int(max(2, min(tables, default=100)))


def random_inputs(graph: Graph, sizes: Mapping[str, int], seed: int = 0) -> list[Array]:
    """Floats are normal. Integers are not zero, so they can divide, and fit any gather's table."""
    generator = np.random.default_rng(seed)
    bound = integer_bound(graph, sizes)
    arrays = []
    for declared in graph.inputs.values():
        shape, dtype = declared.concrete_shape(sizes), declared.dtype
        values: Array = generator.standard_normal(shape, np.float32)
        if dtype is DType.BOOL:
            values = values > 0
        elif dtype.is_integer:
            magnitudes = generator.integers(1, min(bound, int(dtype.limits[1])), shape)
            values = magnitudes if dtype is DType.U8 else np.copysign(magnitudes, values)
        arrays.append(np.asarray(values).astype(dtype.numpy))
    return arrays
