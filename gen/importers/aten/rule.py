"""What a rule is.

A rule takes the `Call`, then the op's own arguments, with values for tensors and expressions for
run-time sizes. Its result is converted to the dtype that PyTorch inferred.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ....ir.builder import Builder, Value
from ....ir.dtypes import DType
from ....ir.expr import Expr


@dataclass(frozen=True)
class Call:
    builder: Builder
    dtype: DType  # Of the op's first result.


Translation = Callable[..., Any]
RULES: dict[str, Translation] = {}


def rule(names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        RULES.update(dict.fromkeys(names.split(), translation))
        return translation

    return register


def in_result_dtype(call: Call, x: Any) -> Value:
    """A tensor, a size or a number, in the result's dtype."""
    if isinstance(x, Expr):
        x = call.builder.size(x)
    return call.builder.convert(x if isinstance(x, Value) else call.dtype.round(x), call.dtype)


def broadcast(x: Value, shape: Sequence[Any]) -> Value:
    return x if x.shape == tuple(shape) else x.broadcast_to(shape)
