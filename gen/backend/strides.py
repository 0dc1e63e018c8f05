"""Kernels take dense row-major buffers. These describe a strided tensor as a view of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...ir.builder import Builder, Value
from ...ir.expr import ONE, Expr
from ...ir.types import TensorType

# As `as_strided`, but quicker, with an offset from the tensor's own, and unknown to autograd.
reinterpret = torch._C._dynamo.guards._reinterpret_tensor  # type: ignore[attr-defined]


def hint(size: Any) -> int:
    """A size's value in the example. Asking so does not fix the graph to that value."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def is_static(tensor: torch.Tensor) -> bool:
    numbers = (*tensor.shape, *tensor.stride(), tensor.storage_offset())
    return all(isinstance(number, int) for number in numbers)


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from outermost to innermost. One that has no say in an address keeps its place."""
    sizes, steps = (list(map(hint, numbers)) for numbers in (tensor.shape, tensor.stride()))
    moving = [dim for dim, size in enumerate(sizes) if size > 1 and steps[dim] and all(sizes)]
    ordered = iter(sorted(moving, key=lambda dim: -steps[dim]))
    return [next(ordered) if dim in moving else dim for dim in range(len(sizes))]


def is_dense(tensor: torch.Tensor) -> bool:
    step = 1
    for dim in reversed(memory_order(tensor)):
        size = hint(tensor.shape[dim])
        if size > 1 and hint(tensor.stride(dim)) != step:
            return not hint(tensor.numel())
        step *= size
    return True


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]


def permuted(value: Value, order: Sequence[int]) -> Value:
    return value if list(order) == sorted(order) else value.transpose(list(order))


def with_order(buffer: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    """The tensor that `buffer` holds with its axes in `order`."""
    view = buffer.permute(_inverse(order))
    tensor: torch.Tensor = reinterpret(buffer, view.shape, view.stride(), 0)
    return tensor


@dataclass(frozen=True)
class Window:
    """Evenly spaced elements of a larger buffer, which has one more axis for the innermost gap."""

    buffer: tuple[int, ...]
    starts: tuple[int, ...]
    steps: tuple[int, ...]

    @staticmethod
    def around(sizes: Sequence[int], steps: Sequence[int], offset: int) -> Window | None:
        buffer: list[int] = []
        starts: list[int] = []
        pitch = 1
        for size, step in zip([1, *sizes[:0:-1]], steps[::-1], strict=True):
            extent, start = step // pitch, offset % step // pitch
            if step % pitch or start + size > extent:
                return None
            buffer.insert(0, extent)
            starts.insert(0, start)
            pitch = step
        return Window((sizes[0], *buffer), (0, *starts), (*steps, 1))

    def enclose(self, tensor: torch.Tensor) -> torch.Tensor:
        """PyTorch does not guard where a tensor starts, so one that has moved may need a copy."""
        lead = sum(start * step for start, step in zip(self.starts, self.steps, strict=True))
        first = int(tensor.storage_offset()) - lead
        end = (first + self.buffer[0] * self.steps[0]) * tensor.itemsize
        fits = first >= 0 and end <= tensor.untyped_storage().nbytes()
        if fits and tensor.stride() == self.steps[:-1]:
            return tensor.as_strided(self.buffer, self.steps, first)
        buffer = tensor.new_empty(self.buffer)
        buffer.as_strided(tensor.shape, self.steps[:-1], lead).copy_(tensor)
        return buffer


@dataclass(frozen=True)
class Layout:
    """How a kernel reads a tensor where it lies. The launcher copies one that has no such way."""

    order: tuple[int, ...]
    repeated: tuple[int, ...]  # The axes whose stride is 0.
    window: Window | None

    @staticmethod
    def of(tensor: torch.Tensor) -> Layout:
        order, sizes = memory_order(tensor), list(map(hint, tensor.shape))
        repeated = [d for d in order if sizes[d] > 1 and not hint(tensor.stride(d)) and all(sizes)]
        spread = [d for d in order if sizes[d] > 1 and d not in repeated]
        window = None
        if is_static(tensor) and spread and not is_dense(tensor):
            steps = [tensor.stride(d) for d in spread]
            window = Window.around([sizes[d] for d in spread], steps, hint(tensor.storage_offset()))
        if window and window.buffer == (*(sizes[d] for d in spread), 1):
            window = None
        return Layout(tuple(order), tuple(repeated), window)

    @property
    def is_plain(self) -> bool:
        return not self.repeated and not self.window and list(self.order) == sorted(self.order)

    def buffer(self, tensor: torch.Tensor) -> torch.Tensor:
        for dim in self.repeated:
            tensor = tensor.narrow(dim, 0, 1)
        tensor = tensor.permute(self.order)
        return self.window.enclose(tensor.squeeze()) if self.window else tensor

    def declare(self, builder: Builder, name: str, declared: TensorType) -> Value:
        """Adds the buffer as an input, and gives the view of it that the tensor is."""
        shape = tuple(ONE if dim in self.repeated else declared.shape[dim] for dim in self.order)
        stored = tuple(map(Expr.of, self.window.buffer)) if self.window else shape
        value = builder.input(name, TensorType(declared.dtype, stored))
        if self.window:
            sizes = (*(size for size in shape if size != 1), ONE)
            for dim, (start, size) in enumerate(zip(self.window.starts, sizes, strict=True)):
                value = value.slice(dim, start, size + start)
            value = value.reshape(shape)
        value = permuted(value, _inverse(self.order))
        return value.broadcast_to(declared.shape) if self.repeated else value
