"""Conversions and constants. Where a tensor is kept, and how it is laid out, mean nothing here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ....ir.builder import Value
from ....ir.errors import UnsupportedError
from ....ir.expr import Expr
from .pointwise import add
from .rule import RULES, Call, Translation, broadcast, in_result_dtype, rule


@rule("full")
def full(call: Call, shape: Sequence[Any], fill: Any, **placement: Any) -> Value:
    if isinstance(fill, Value | Expr):
        return broadcast(in_result_dtype(call, fill), shape)
    return call.builder.full(shape, call.dtype.round(fill), call.dtype)


def _fill_rules(name: str, fill: int) -> dict[str, Translation]:
    return {
        name: lambda call, shape, **_: full(call, shape, fill),
        f"{name}_like": lambda call, x, **_: full(call, x.shape, fill),
        f"new_{name}": lambda call, x, shape, **_: full(call, shape, fill),
    }


RULES |= _fill_rules("zeros", 0) | _fill_rules("ones", 1) | _fill_rules("empty", 0)
RULES["zero"] = RULES["zeros_like"]
RULES["new_full"] = lambda call, x, shape, fill, **_: full(call, shape, fill)
RULES["scalar_tensor"] = lambda call, fill, **_: full(call, (), fill)
rule("full_like fill")(lambda call, x, fill, **_: full(call, x.shape, fill))
rule("alias clone detach lift_fresh _to_copy convert_element_type")(lambda call, x, *_, **__: x)
RULES["copy"] = lambda call, x, source, *_: full(call, x.shape, source)


@rule("arange")
def _arange(call: Call, *bounds: Any, **placement: Any) -> Value:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not call.dtype.is_float and any(isinstance(x, float) and x % 1 for x in bounds):
        raise UnsupportedError("a range of integers has a fractional bound or step")
    if (
        isinstance(start, int)
        and isinstance(step, int)
        and step > 0
        and not isinstance(stop, float)
    ):
        return call.builder.arange(stop, start, step, call.dtype)
    if isinstance(start, Expr) or isinstance(stop, Expr):
        count = Expr.of((stop - start) * (1 if step > 0 else -1)).max(0).ceil_div(abs(step))
    else:
        count = Expr.of(math.ceil((stop - start) / step))
    return add("add", call, start, call.builder.iota([count]), step)
