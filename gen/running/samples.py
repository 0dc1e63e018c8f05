"""Random inputs for a graph."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...ir.dtypes import DType
from ...ir.errors import ArgumentError
from ...ir.graph import Graph
from ...ir.ops.assembly import Gather, Take
from .arrays import Array


def choose_sizes(graph: Graph, given: Mapping[str, int], default: int) -> dict[str, int]:
    for name in given.keys() - graph.sizes.keys():
        known = ", ".join(graph.sizes) or "none"
        raise ArgumentError(f"{graph.name} has no run-time size {name!r}; it has {known}")
    return {name: given.get(name, default) for name in graph.sizes}


def random_inputs(graph: Graph, sizes: Mapping[str, int], seed: int = 0) -> list[Array]:
    """Floats are normal. Integers are not zero, so they can divide, and fit any gather's table."""
    generator = np.random.default_rng(seed)
    tables = [
        graph.types[str(node.args[0])].shape[node.op.axis].evaluate(sizes)
        for node in graph.nodes
        if isinstance(node.op, Gather | Take)
    ]
    bound = max(2, min(tables, default=100))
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
