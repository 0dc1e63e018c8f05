"""The graph level: typed ops in dependency order, which refer to values by name."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from pydantic import BaseModel, ConfigDict, InstanceOf, SkipValidation

from .dtypes import Scalar
from .ops.base import Op, Operand
from .types import TensorType

Argument = str | Scalar


class Node(BaseModel):
    """`source` names the user's node that this one came from; it is `name` until a pass runs."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    name: str
    op: InstanceOf[Op]
    args: tuple[Argument, ...]
    type: InstanceOf[TensorType]
    source: str

    @property
    def operands(self) -> Iterator[str]:
        """The arguments that name values."""
        return (arg for arg in self.args if isinstance(arg, str))

    def __str__(self) -> str:
        attributes = self.op.attributes("data")
        listed = [*map(str, self.args), *(f"{key}={value}" for key, value in attributes.items())]
        return f"{self.name}: {self.type} = {self.op.op}({', '.join(listed)})"


class Graph(BaseModel):
    """Made by `Builder`, which checks each node as it is added."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    name: str
    inputs: dict[str, InstanceOf[TensorType]]
    nodes: SkipValidation[tuple[Node, ...]]
    outputs: tuple[str, ...]

    @cached_property
    def node(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def types(self) -> dict[str, TensorType]:
        return self.inputs | {node.name: node.type for node in self.nodes}

    @cached_property
    def users(self) -> dict[str, list[Node]]:
        """The nodes that read each value, once for each use."""
        users: dict[str, list[Node]] = {name: [] for name in self.types}
        for node in self.nodes:
            for operand in node.operands:
                users[operand].append(node)
        return users

    @cached_property
    def sizes(self) -> dict[str, tuple[str, int]]:
        """Each run-time size, with the first input and dimension that give it."""
        sizes: dict[str, tuple[str, int]] = {}
        for name, declared in self.inputs.items():
            for dim, size in enumerate(declared.shape):
                if str(size) in size.symbols:
                    sizes.setdefault(str(size), (name, dim))
        return sizes

    def operand_types(self, node: Node) -> list[Operand]:
        return [self.types[arg] if isinstance(arg, str) else arg for arg in node.args]

    def pruned(self) -> Graph:
        """Without the nodes that no output depends on."""
        live = set(self.outputs)
        for node in reversed(self.nodes):
            if node.name in live:
                live.update(node.operands)
        nodes = tuple(node for node in self.nodes if node.name in live)
        return Graph(name=self.name, inputs=self.inputs, nodes=nodes, outputs=self.outputs)

    def __str__(self) -> str:
        inputs = ", ".join(f"{name}: {declared}" for name, declared in self.inputs.items())
        lines = [*map(str, self.nodes), f"return {', '.join(self.outputs)}"]
        return "\n  ".join([f"graph {self.name}({inputs})", *lines])
