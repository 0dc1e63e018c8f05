"""A case is a graph and the recipe for its data. It comes from a seed, or from a graph file."""

import json
import math
import random
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from codegen import Graph, GraphError
from codegen.gen.importers.document import read_yaml
from codegen.gen.importers.reader import read_graph
from codegen.gen.importers.writer import to_yaml
from codegen.gen.pipeline import requirements
from codegen.ir.ops.contractions import Einsum, Linear, Matmul
from codegen.ir.reference import Arithmetic, Float64, evaluate

from .data import KINDS, make_inputs
from .products import Products
from .steps import Steps

_MOST_ELEMENTS = 200_000
_MOST_PRODUCTS = 12_000_000


@dataclass(frozen=True)
class Case:
    graph: Graph
    sizes: dict[str, int]
    data: str  # One of KINDS.
    seed: int  # Of the data and of the forced schedules.

    @cached_property
    def inputs(self):
        return make_inputs(self.graph, self.sizes, self.data, self.seed)

    @cached_property
    def products(self):
        """The multiplications of its largest contraction."""
        graph = self.graph
        spaces = (
            node.op.sizes(*graph.operand_types(node)[:2]).values()
            for node in graph.nodes
            if isinstance(node.op, Einsum | Linear | Matmul)
        )
        return max(
            (math.prod(s.evaluate(self.sizes) for s in space) for space in spaces), default=0
        )

    def is_valid(self):
        """Whether it is small, its sizes are legal, and PyTorch defines all its casts."""
        graph = self.graph
        margins = [requirement.margin for requirement in requirements(graph, {})]
        margins += (_MOST_ELEMENTS - type.numel for type in graph.types.values())
        margins += (size for type in graph.inputs.values() for size in type.shape)
        if any(margin.evaluate(self.sizes) < 0 for margin in margins):
            return False
        return self.products <= _MOST_PRODUCTS and self._casts_fit()

    def _casts_fit(self):
        """A float outside an integer type's range becomes different values on different chips."""
        graph = self.graph
        casts = [
            node
            for node in graph.nodes
            if node.op.op == "cast"
            and node.type.dtype.is_integer
            and graph.types[node.args[0]].dtype.is_float
        ]
        floats = tuple(node.args[0] for node in casts)
        before = Graph(name="", inputs=graph.inputs, nodes=graph.nodes, outputs=floats).pruned()
        return not casts or all(
            np.all((node.type.dtype.limits[0] <= x) & (x < node.type.dtype.limits[1]))
            for arithmetic in (Arithmetic(), Float64())
            for node, x in zip(casts, evaluate(before, self.inputs, arithmetic), strict=True)
        )

    def text(self, **notes):
        """A graph file, whose first line holds the rest."""
        recipe = notes | {"seed": self.seed, "data": self.data, "sizes": self.sizes}
        return f"# {json.dumps(recipe)}\n{to_yaml(self.graph)}"


def read_case(text):
    """The case, and the notes that it was written with."""
    notes = json.loads(text.partition("\n")[0].removeprefix("#"))
    graph = read_graph(read_yaml(text), "case")
    return Case(graph, notes.pop("sizes"), notes.pop("data"), notes.pop("seed")), notes


def draw_case(seed, missing_dtypes=(), kind=None):
    """One in four is built around products, unless `kind` says which."""
    for attempt in count():
        generator = random.Random(f"{seed} {attempt}")
        kind = kind or generator.choice([Steps, Steps, Steps, Products])
        data = generator.choices([*KINDS], KINDS.values())[0]
        draft = kind(f"random_{seed}", generator, missing_dtypes)
        with suppress(GraphError):
            graph = without_unread_inputs(draft.graph())
            case = Case(graph, {name: draft.sizes[name] for name in graph.sizes}, data, seed)
            if case.is_valid() and (generator.random() < 0.15 or _is_telling(case)):
                return case


def _is_telling(case):
    """A result that is empty, uniform or mostly NaN shows few faults, so few such are kept."""
    result = evaluate(case.graph, case.inputs)[0]
    finite = result[np.isfinite(result)]
    return 2 * finite.size > result.size and (result.size == 1 or finite.min() != finite.max())


def without_unread_inputs(graph):
    """Those that give a run-time size stay."""
    read = {*graph.outputs, *(name for node in graph.nodes for name in node.operands)}
    sizes = [size for name in read for size in graph.types[name].shape]
    sizes += (node.op.value for node in graph.nodes if node.op.op == "size")
    given = {str(size) for name in read & graph.inputs.keys() for size in graph.types[name].shape}
    read |= {graph.sizes[symbol][0] for size in sizes for symbol in size.symbols - given}
    inputs = {name: type for name, type in graph.inputs.items() if name in read}
    return Graph(name=graph.name, inputs=inputs, nodes=graph.nodes, outputs=graph.outputs)
