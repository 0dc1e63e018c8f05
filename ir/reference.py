"""Evaluates a graph with NumPy, op by op. This is what a graph means."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .dtypes import DType
from .graph import Graph, Node
from .ops.base import Context, Operand
from .ops.pointwise import Pointwise
from .ops.reductions import Mean
from .types import TensorType

Array = NDArray[Any]


class Arithmetic:
    """Floats as eager PyTorch has them: each op works in f32, and rounds to its result's type."""

    working: type[np.floating[Any]] = np.float32

    def operand(self, node: Node, value: Array) -> Array:
        return value

    def result(self, node: Node, value: Array) -> Array:
        return node.type.dtype.round_array(value).astype(self.working)


class Float64(Arithmetic):
    """Every float is a float64, and nothing rounds: the yardstick for errors."""

    working = np.float64

    def result(self, node: Node, value: Array) -> Array:
        dtype = node.type.dtype
        return np.asarray(value.clip(*dtype.limits)) if dtype.saturates else value


def _convert(value: Any, dtype: DType, arithmetic: Arithmetic) -> Array:
    array = np.asarray(value)
    if dtype.is_float:
        return array.astype(arithmetic.working, copy=False)
    if dtype.is_integer and array.dtype.kind == "f":
        array = array.astype(np.int64)
    return array.astype(dtype.numpy, copy=False)


def evaluate_node(
    node: Node,
    types: Sequence[Operand],
    values: Sequence[Any],
    sizes: Mapping[str, int],
    arithmetic: Arithmetic,
) -> Array:
    op, dtype = node.op, node.type.dtype
    if isinstance(op, Pointwise):
        dtypes = op.operand_dtypes(*types)
        values = [
            value if isinstance(kind, TensorType) else op.literal(value, wanted)
            for value, kind, wanted in zip(values, types, dtypes, strict=True)
        ]
    elif isinstance(op, Mean):  # Integers become floats before they are added.
        dtypes = (dtype,)
    else:
        dtypes = tuple(kind.dtype for kind in types if isinstance(kind, TensorType))
    context = Context(np, node.type, sizes)
    with np.errstate(all="ignore"):
        arrays = [
            arithmetic.operand(node, _convert(value, wanted.compute, arithmetic))
            for value, wanted in zip(values, dtypes, strict=True)
        ]
        result = _convert(op.evaluate(context, *arrays), dtype, arithmetic)
        result = np.broadcast_to(result, context.shape)
        return arithmetic.result(node, result) if dtype.is_float else result


def evaluate(
    graph: Graph, inputs: Sequence[Array], arithmetic: Arithmetic | None = None
) -> list[Array]:
    """The outputs, with floats left in the working precision."""
    arithmetic = arithmetic or Arithmetic()
    values = dict(zip(graph.inputs, inputs, strict=True))
    sizes = {size: values[name].shape[dim] for size, (name, dim) in graph.sizes.items()}
    uses = Counter([*graph.outputs, *(name for node in graph.nodes for name in node.operands)])
    for node in graph.nodes:
        operands = [values[arg] if isinstance(arg, str) else arg for arg in node.args]
        values[node.name] = evaluate_node(
            node, graph.operand_types(node), operands, sizes, arithmetic
        )
        for name in node.operands:
            uses[name] -= 1
            if not uses[name]:
                del values[name]
    return [_convert(values[name], graph.types[name].dtype, arithmetic) for name in graph.outputs]
