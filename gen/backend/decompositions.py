"""Ops that are taken apart while AOTAutograd traces."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from ..importers.pytorch import decompositions

# Optimisers use these on lists of tensors. Apart, they fuse into one pass over each parameter.
_ON_LISTS = """abs add addcdiv addcmul clamp_max clamp_min div lerp mul neg pow reciprocal rsqrt
sign sqrt sub maximum minimum"""


def _for_each(name: str, *args: Any, **kwargs: Any) -> Any:
    if name.startswith("addc") and len(args) > 3 and isinstance(args[3], torch.Tensor):
        return NotImplemented
    count = next(len(arg) for arg in args if isinstance(arg, list | tuple))
    rows = zip(*(arg if isinstance(arg, list | tuple) else [arg] * count for arg in args))  # noqa: B905
    if name.startswith("addc"):
        apply = getattr(torch, name)
        return [apply(*row[:3], value=(*row, 1)[3]) for row in rows]
    apply = getattr(torch, {"maximum": "clamp_min", "minimum": "clamp_max"}.get(name, name))
    return [apply(*row, **kwargs) for row in rows]


@cache
def backend_decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(decompositions())
    for name in _ON_LISTS.split():
        packet = getattr(torch.ops.aten, f"_foreach_{name}")
        for overload in (getattr(packet, key) for key in packet.overloads()):
            if not overload._schema.is_mutable:
                table[overload] = partial(_for_each, name)
    return table
