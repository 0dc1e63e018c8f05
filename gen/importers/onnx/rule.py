"""What a rule is.

A rule takes the `Call`, then the node's inputs, with None for one that is left out. It returns a
value or several. Each is converted to the type that the op's schema ties to an input's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import TensorProto

from ....ir.builder import Value
from ....ir.errors import GraphError, UnsupportedError
from ....ir.expr import Expr
from ....ir.reference import Array
from .folding import FoldingBuilder, as_sizes


@dataclass(frozen=True)
class Call:
    builder: FoldingBuilder
    op: str
    version: int  # The opset that last changed the op's meaning.
    attributes: Mapping[str, Any]  # With the schema's defaults.
    output_count: int
    tensor: Callable[[TensorProto], Value]
    subgraph: Callable[..., list[Value]]  # Of a graph, its inputs, and how often it is sure to run.

    def __getitem__(self, attribute: str) -> Any:
        """None if the node leaves it out, or this version of the op has no such attribute."""
        return self.attributes.get(attribute)

    def known(self, value: Value, role: str) -> Array:
        """Numbers, or expressions in the run-time sizes."""
        if value.name in self.builder.known:
            return self.builder.known[value.name]
        if inputs := self.builder.inputs_behind(value):
            cause = f"the values of {', '.join(f'input {name!r}' for name in inputs)}"
        else:
            cause = "arithmetic that cannot be folded"
        raise UnsupportedError(f"its {role} must be known when compiling, not come from {cause}")

    def sizes(self, value: Value, role: str) -> list[Expr]:
        return list(as_sizes(self.known(value, role)).flat)

    def numbers(self, value: Value, role: str) -> list[Any]:
        array = self.known(value, role)
        if array.dtype == object:
            raise UnsupportedError(f"its {role} cannot depend on a run-time size")
        return list(array.ravel().tolist())

    def number(self, value: Value, role: str) -> Any:
        return only(self.numbers(value, role), role)

    def axes(self, value: Value | None) -> list[int] | None:
        """They were an attribute before they became an input."""
        return self["axes"] if value is None else self.numbers(value, "axes")


Translation = Callable[..., Value | Sequence[Value]]
RULES: dict[str, Translation] = {}


def rule(names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        RULES.update(dict.fromkeys(names.split(), translation))
        return translation

    return register


def only(items: Sequence[Any], role: str) -> Any:
    if len(items) != 1:
        raise GraphError(f"its {role} must be one number, not {len(items)}")
    return items[0]


def fixed(size: Expr, role: str) -> int:
    if size.constant is None:
        raise UnsupportedError(f"{role} must be fixed, not the run-time size {size}")
    return size.constant


def along(axis: int, rank: int, size: Expr | int) -> list[Expr | int]:
    """The shape of a vector that broadcasts along one axis."""
    return [size if dim == axis % rank else 1 for dim in range(rank)]


def resized(shape: Sequence[Expr], axis: int, *sizes: Expr | int) -> list[Expr | int]:
    """`shape` with `sizes` in place of one axis."""
    axis %= len(shape)
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def widened(x: Value) -> Value:
    """So that an op of several steps rounds only once."""
    return x.builder.convert(x, x.dtype.compute)
