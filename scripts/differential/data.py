"""Inputs for a case. Each depends on its own name alone, so it outlasts a change to the graph."""

import math
import zlib

import numpy as np

from codegen.gen.running.samples import integer_bound
from codegen.ir.dtypes import DType
from codegen.ir.ops.contractions import Einsum, Linear, Matmul

KINDS = {"normal": 6, "ties": 3, "special": 4, "dense": 2, "wide": 3}  # With their weights.
_TIES = [-2, -1, -0.5, -0.0, 0, 0.5, 1, 1, 2, 3]
_SPECIAL = [math.nan, math.inf, -math.inf, -math.inf, 0, -0.0]
_SPREADS = [(1, 0), (1e-3, 0), (1e-12, 0), (8, 0), (30, 0), (1e3, 0), (1e6, 0), (1, 100)]


def make_inputs(graph, sizes, kind, seed):
    bound, finite = min(integer_bound(graph, sizes), 100), _under_skipped_tiles(graph)
    arrays = []
    for name, declared in graph.inputs.items():
        generator = np.random.default_rng([seed, zlib.crc32(name.encode())])
        shape, dtype = declared.concrete_shape(sizes), declared.dtype
        if dtype is DType.BOOL:
            values = generator.random(shape) < generator.choice([0.5, 0.5, 0.1, 0.99])
        elif dtype.is_integer:
            values = _integers(generator, shape, dtype, kind, bound)
        else:
            values = _floats(generator, shape, "normal" if name in finite else kind)
        with np.errstate(over="ignore"):
            arrays.append(np.asarray(dtype.round_array(np.asarray(values))))
    return arrays


def _floats(generator, shape, kind):
    if kind == "ties":
        return generator.choice(np.float32(_TIES), shape)
    if kind == "dense":  # So that special values meet each other.
        return generator.choice(np.float32(_TIES * 2 + _SPECIAL), shape)
    values = np.asarray(generator.standard_normal(shape, np.float32))
    if kind == "wide":
        scale, offset = generator.choice(_SPREADS)
        return np.float32(values * scale + offset)
    if kind == "special" and generator.random() < 0.7:
        if values.ndim > 1 and values.size and generator.random() < 0.3:
            row = values.reshape(-1, shape[-1])[-1]
            row[: generator.choice([len(row), len(row) * 3 // 4])] = -math.inf
        _sprinkle(generator, values, _SPECIAL)
    return values


def _integers(generator, shape, dtype, kind, bound):
    """Mostly within every gather's table."""
    if kind == "dense":
        return generator.choice([*dtype.limits, 0, 1, -1, 2, -2, 7], shape)
    bound = 3 if kind == "ties" else 100_000 if kind == "wide" and dtype.itemsize > 1 else bound
    values = np.asarray(generator.integers(0 if dtype is DType.U8 else -bound, bound, shape))
    if kind == "special":
        _sprinkle(generator, values, [*dtype.limits, 0, -1, bound])
    return values


def _sprinkle(generator, values, choices):
    """Only a few, since each can spoil a whole row of the result."""
    count = min(generator.integers(1, 5), values.size)
    values.reshape(-1)[generator.choice(values.size, count)] = generator.choice(choices, count)


def _under_skipped_tiles(graph):
    """What a product multiplies by weights that positions mask.

    It stays finite, since a skipped tile is not read: see "Limits" in docs/products.md.
    """
    masked, found = set(), set()
    for node in graph.nodes:
        if node.op.op == "iota" or not masked.isdisjoint(node.operands):
            masked.add(node.name)
    for node in reversed(graph.nodes):
        if isinstance(node.op, Einsum | Linear | Matmul):
            left, right = node.args[:2]
            found |= {x for x, other in ((left, right), (right, left)) if other in masked} - masked
        if node.name in found:
            found.update(node.operands)
    return found
