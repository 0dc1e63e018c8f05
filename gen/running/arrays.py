"""Moves data between NumPy arrays and torch tensors, bf16 and fp8 included."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from ...ir.dtypes import DType

if TYPE_CHECKING:
    import torch

Array = NDArray[Any]

# PyTorch has no NumPy twin of these types, so their bits cross as integers.
_CARRIERS = {"bfloat16": "int16", "float8_e4m3fn": "int8", "float8_e5m2": "int8"}


def is_tensor(value: object) -> bool:
    """Without importing torch: nothing is a tensor until the caller has."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_array(tensor: torch.Tensor) -> Array:
    import torch

    name = str(tensor.dtype).removeprefix("torch.")
    if carrier := _CARRIERS.get(name):
        bits = tensor.detach().view(getattr(torch, carrier))
        return bits.numpy(force=True).view(DType.parse(name).numpy)
    return tensor.numpy(force=True)


def to_tensor(array: Array) -> torch.Tensor:
    import torch

    if carrier := _CARRIERS.get(array.dtype.name):
        return torch.from_numpy(array.view(carrier)).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)
