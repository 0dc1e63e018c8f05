"""Constants, shapes and ranges."""

from __future__ import annotations

import math

import numpy as np

from ....ir.builder import Value
from ....ir.dtypes import DType
from ....ir.errors import GraphError, UnsupportedError
from ....ir.expr import ZERO
from .files import dtype_of
from .folding import as_sizes
from .rule import Call, only, rule, widened

_LISTED = {"value_float": DType.F32, "value_int": DType.I64}


@rule("Constant")
def _constant(call: Call) -> Value:
    if len(call.attributes) != 1:
        raise GraphError("needs exactly one attribute")
    ((kind, value),) = call.attributes.items()
    if kind == "value":
        return call.tensor(value)
    if kind.removesuffix("s") not in _LISTED:
        raise UnsupportedError("graphs have no strings or sparse tensors")
    return call.builder.known_value(np.array(value), _LISTED[kind.removesuffix("s")])


@rule("ConstantOfShape")
def _constant_of_shape(call: Call, shape: Value) -> Value:
    fill = call.builder.full((), 0.0) if call["value"] is None else call.tensor(call["value"])
    return call.builder.full(call.sizes(shape, "shape"), call.number(fill, "value"), fill.dtype)


@rule("Shape")
def _shape(call: Call, x: Value) -> Value:
    sizes = x.shape[call["start"] : call["end"]]
    return call.builder.known_value(as_sizes(np.array(sizes, object)), DType.I64)


@rule("Size")
def _size(call: Call, x: Value) -> Value:
    return call.builder.size(x.type.numel)


@rule("Range")
def _range(call: Call, start: Value, limit: Value, delta: Value) -> Value:
    step = call.number(delta, "delta")
    if not step:
        raise GraphError("its delta is 0")
    if start.dtype.is_float:
        span = call.number(limit, "limit") - call.number(start, "start")
        count = ZERO.max(math.ceil(span / step))
    else:
        span = only(call.sizes(limit, "limit"), "limit") - only(call.sizes(start, "start"), "start")
        count = ZERO.max(span if step > 0 else -span).ceil_div(abs(step))
    first = widened(start).reshape(())
    return call.builder.iota([count], 0, first.dtype).mul(step).add(first)


@rule("EyeLike")
def _eye(call: Call, x: Value) -> Value:
    rows, columns = (call.builder.iota(x.shape, axis) for axis in range(x.rank))
    return (
        (columns - rows)
        .equal(call["k"])
        .cast(dtype_of(call["dtype"]) if call["dtype"] else x.dtype)
    )
