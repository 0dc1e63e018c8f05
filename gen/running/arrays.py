"""Moves data between NumPy arrays and torch tensors, bf16 included."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...ir.dtypes import DType

if TYPE_CHECKING:
    import torch

Array = NDArray[Any]


def is_tensor(value: object) -> bool:
    """Without importing torch: nothing is a tensor until the caller has."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_array(tensor: torch.Tensor) -> Array:
    import torch

    if tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(DType.BF16.numpy)
    return tensor.numpy(force=True)


def to_tensor(array: Array) -> torch.Tensor:
    import torch

    if array.dtype == DType.BF16.numpy:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
