"""Cuts an FX graph into regions, each a graph of ours, and the ops that PyTorch runs between them.

A view belongs to no step: whoever reads it makes it again from its base. So a region reads and
writes only whole tensors, a transposed weight is never copied, and outputs alias as in eager.
"""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import fx

from ...ir.builder import Builder
from ...ir.graph import Graph
from ..importers.fx import op_name, type_of, writes
from .nodes import (
    compute,
    example,
    is_piece,
    operands,
    results_of,
    sizes_type,
    symbols_in,
)
from .strides import Layout, memory_order, permuted

Step = fx.Node | list[fx.Node]  # An op for PyTorch, or the ops of a region.


@dataclass(frozen=True)
class Region:
    ops: Sequence[fx.Node]
    body: Sequence[fx.Node]  # The ops with the views that they read, in order.
    inputs: dict[fx.Node, Layout]
    sizes: list[str] | None  # If an empty tensor of this shape is the graph's first input.
    outputs: Sequence[fx.Node]
    graph: Graph  # Its names follow from its structure, so regions that are alike are equal.


class Dataflow:
    """`floating` holds the views and the arithmetic on sizes."""

    def __init__(self, graph: fx.Graph, floating: Collection[fx.Node]) -> None:
        self.graph = graph
        self.floating = floating
        self._position = {node: number for number, node in enumerate(graph.nodes)}
        self.sources: dict[fx.Node, set[fx.Node]] = {}
        self.readers: dict[fx.Node, list[fx.Node]] = {node: [] for node in graph.nodes}
        for node in graph.nodes:
            self.sources[node] = {
                source
                for arg in node.all_input_nodes
                for source in (self.sources[arg] if arg in floating else [arg])
            }
            for source in () if node in floating else self.sources[node]:
                self.readers[source].append(node)

    def steps(self, ours: Collection[fx.Node]) -> list[Step]:
        """A region ends only when PyTorch needs one of its results, or is about to write."""
        steps: list[Step] = []
        waiting: list[fx.Node] = []
        promised: set[fx.Node] = set()
        for node in self.graph.nodes:
            if node in self.floating or (is_piece(node) and node.args[0] in ours):
                continue
            if node in ours:
                waiting.append(node)
                promised.update(results_of(node))
                continue
            is_barrier = node.op == "output" or writes(node) or _is_opaque(node)
            if waiting and (is_barrier or not promised.isdisjoint(self.sources[node])):
                steps.append(waiting)
                waiting, promised = [], set()
            steps.append(node)
        return steps

    def region(self, ops: Sequence[fx.Node]) -> Region | None:
        """None if nothing reads what the ops compute."""
        results = [result for op in ops for result in results_of(op)]
        inside = {*ops, *results}
        outputs = [result for result in results if not inside.issuperset(self.readers[result])]
        if not outputs:
            return None
        body = sorted(inside | self._views(ops), key=self._position.__getitem__)
        inside.update(body)
        read = (arg for node in body for arg in operands(node) if arg not in inside)
        inputs = {arg: Layout.of(example(arg)) for arg in dict.fromkeys(read)}
        types = {arg: type_of(example(arg), "an operand") for arg in inputs}
        told = {
            str(size)
            for arg, layout in inputs.items()
            for dim, size in enumerate(types[arg].shape)
            if dim not in layout.repeated
        }
        untold = [symbol for symbol in symbols_in(body) if symbol not in told]
        sizes = untold if untold or not inputs else None

        builder = Builder()
        if sizes is not None:
            builder.input("sizes", sizes_type(sizes))
        values: dict[fx.Node, Any] = {}
        # An input that repeats along an axis needs that axis's size to be known already.
        for number, arg in enumerate(sorted(inputs, key=lambda arg: bool(inputs[arg].repeated))):
            values[arg] = inputs[arg].declare(builder, f"x{number}", types[arg])
        inputs = {arg: inputs[arg] for arg in values}
        for node in body:
            values[node] = compute(builder, node, values)
        stored = [permuted(values[node], memory_order(example(node))) for node in outputs]
        graph = builder.build(**{f"y{number}": value for number, value in enumerate(stored)})
        return Region(ops, body, inputs, sizes, outputs, _named(graph.pruned(), ops))

    def _views(self, ops: Iterable[fx.Node]) -> set[fx.Node]:
        views: set[fx.Node] = set()
        unseen = list(ops)
        while unseen:
            found = {arg for arg in operands(unseen.pop()) if arg in self.floating} - views
            views |= found
            unseen += found
        return views


def _is_opaque(node: fx.Node) -> bool:
    """Whether it holds graphs of its own, or is a custom op, and so may write unseen."""
    return hasattr(node.target, "py_kernels") and not hasattr(node.target, "_schema")


def _named(graph: Graph, ops: Sequence[fx.Node]) -> Graph:
    """So that a profile says what a kernel does, and tells regions apart."""
    words = list(dict.fromkeys(op_name(op).strip("_").split("_")[-1] for op in ops))
    name = "_".join([*words[:3], f"{zlib.crc32(str(graph).encode()) % 16**5:05x}"])
    return Graph(name=name, inputs=graph.inputs, nodes=graph.nodes, outputs=graph.outputs)
