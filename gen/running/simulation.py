"""A plan as a function on the CPU, run by its target's simulator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir.errors import ArgumentError
from ...ir.plan import Plan
from ..targets.base import Sources, Target
from .arrays import Array, is_tensor, to_array, to_tensor


class Simulation:
    """Takes NumPy arrays or CPU tensors, and returns one value or a tuple, of the same kind."""

    def __init__(self, plan: Plan, target: Target, sources: Sources | None = None) -> None:
        self._plan = plan
        self._simulate = target.simulator(plan, sources)

    def __call__(self, *arguments: Any) -> Any:
        outputs: list[Any] = self.run(arguments)
        if any(map(is_tensor, arguments)):
            outputs = [to_tensor(output) for output in outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(self, arguments: Sequence[Any]) -> list[Array]:
        plan = self._plan
        arrays, sizes = _bind(plan, arguments)
        for buffer, data in plan.constants.items():
            flat = np.frombuffer(data, buffer.type.dtype.numpy)
            arrays[buffer.name] = flat.reshape(buffer.type.concrete_shape(sizes))
        for buffer in (*plan.outputs, *plan.at(sizes).scratch):
            arrays[buffer.name] = np.empty(
                buffer.type.concrete_shape(sizes), buffer.type.dtype.numpy
            )
        self._simulate(arrays, sizes)
        return [arrays[buffer.name] for buffer in plan.outputs]


def _bind(plan: Plan, arguments: Sequence[Any]) -> tuple[dict[str, Array], dict[str, int]]:
    """The inputs as dense arrays, and the run-time sizes that they give."""
    if len(arguments) != len(plan.inputs):
        labels = ", ".join(buffer.label for buffer in plan.inputs)
        raise ArgumentError(
            f"{plan.name} takes {len(plan.inputs)} arguments ({labels}), not {len(arguments)}"
        )
    arrays: dict[str, Array] = {}
    for buffer, argument in zip(plan.inputs, arguments, strict=True):
        must = f"argument {buffer.label!r} must be"
        if not is_tensor(argument) and not isinstance(argument, np.ndarray | np.generic):
            raise ArgumentError(f"{must} an array or a tensor, not {type(argument).__name__}")
        if is_tensor(argument) and not argument.is_cpu:
            raise ArgumentError(f"{must} on the CPU to be simulated, not on {argument.device}")
        dtype = str(argument.dtype).removeprefix("torch.")
        if dtype != buffer.type.dtype.long_name or argument.ndim != buffer.type.rank:
            raise ArgumentError(f"{must} {buffer.type}, not {dtype}{list(argument.shape)}")
        arrays[buffer.name] = np.asarray(
            to_array(argument) if is_tensor(argument) else argument, order="C"
        )
    sizes = {size.name: arrays[size.buffer.name].shape[size.dim] for size in plan.sizes}
    for buffer in plan.inputs:
        wanted, given = buffer.type.concrete_shape(sizes), arrays[buffer.name].shape
        if given != wanted:
            here = f", here {list(wanted)}" if buffer.type.numel.symbols else ""
            raise ArgumentError(
                f"argument {buffer.label!r} must be {buffer.type}{here}, not {list(given)}"
            )
    for requirement in plan.requirements:
        if requirement.margin.evaluate(sizes) < 0:
            raise ArgumentError(requirement.reason)
    return arrays, sizes
