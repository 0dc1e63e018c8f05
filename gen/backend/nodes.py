"""What each node of an FX graph is to us, and whether our kernels can compute it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from ...ir.builder import Builder, Value
from ...ir.dtypes import DType
from ...ir.errors import CodegenError, UnsupportedError
from ...ir.expr import Expr
from ...ir.types import TensorType
from ..importers.fx import PARTIAL, has_rule, is_view, op_name, size_of, translate, type_of, writes
from .strides import hint, is_dense

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def example(node: fx.Node) -> Any:
    return node.meta.get("val")


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(example(node)) if isinstance(leaf, torch.Tensor)]


def is_piece(node: fx.Node) -> bool:
    """Whether it picks one of an op's several results."""
    return node.target is operator.getitem


def results_of(node: fx.Node) -> list[fx.Node]:
    if isinstance(example(node), list | tuple):
        return [piece for piece in node.users if piece.users]
    return [node]


def is_number(node: fx.Node) -> bool:
    return isinstance(example(node), (*_SYMBOLIC, int, float))


def operands(node: fx.Node) -> list[fx.Node]:
    return [arg for arg in node.all_input_nodes if not is_number(arg)]


def aliases(node: fx.Node) -> bool:
    source = node.all_input_nodes[0] if is_piece(node) else node
    if source.op != "call_function" or not source.all_input_nodes:
        return False
    return is_view(source) or op_name(source) in ("_unsafe_view", "unsafe_split")


def compute(builder: Builder, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
    """Adds `node` to a graph that has its operands as `values`."""

    def argument(arg: fx.Node) -> Any:
        if not is_number(arg):
            return values[arg]
        if isinstance(number := example(arg), torch.SymInt):
            size = size_of(number)
            return size if size.symbols else int(size)
        if isinstance(number, _SYMBOLIC):
            raise UnsupportedError("a float or a bool is given at run time")
        return number

    args, kwargs = fx.node.map_arg((node.args, node.kwargs), argument)
    result = translate(builder, node, args, kwargs)
    if isinstance(result, Value):
        return _conform(result, example(node))
    return list(map(_conform, result, example(node)))


def _conform(value: Value, expected: torch.Tensor) -> Value:
    """PyTorch's guards let it write a size more simply: `n - 1` for our `n - min(n, 1)`."""
    if value.rank != expected.dim():
        raise UnsupportedError(f"the result would be {value.type}, not of rank {expected.dim()}")
    for dim, size in enumerate(map(size_of, expected.shape)):
        if value.shape[dim] != size:
            if not (size.symbols or value.shape[dim].symbols):
                raise UnsupportedError(f"the result would be {value.type}, not {expected.shape}")
            value = value.slice(dim, 0, size, clamp=False)
    return value


def symbols_in(nodes: Iterable[fx.Node]) -> list[str]:
    found: dict[str, None] = {}
    for node in nodes:
        for leaf in tree_leaves([example(node), *map(example, node.all_input_nodes)]):
            for size in leaf.shape if isinstance(leaf, torch.Tensor) else [leaf]:
                if isinstance(size, torch.SymInt):
                    found |= dict.fromkeys(sorted(map(str, size.node.expr.free_symbols)))
    return list(found)


def size_sources(graph: fx.Graph) -> dict[str, tuple[fx.Node, int | None]]:
    """For each symbol, the input that gives it: a number, or an axis of a tensor."""
    sources: dict[str, tuple[fx.Node, int | None]] = {}
    for node in graph.find_nodes(op="placeholder"):
        value = example(node)
        places = enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]
        for dim, size in places:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                sources.setdefault(str(size.node.expr), (node, dim))
    return sources


def size_hints(graph: fx.Graph) -> dict[str, int]:
    """Each symbol's value in the example, where it has one."""
    sizes: dict[str, Any] = {
        symbol: example(node) if dim is None else example(node).shape[dim]
        for symbol, (node, dim) in size_sources(graph).items()
    }
    return {symbol: int(size.node.hint) for symbol, size in sizes.items() if size.node.has_hint()}


def sizes_type(symbols: Iterable[str]) -> TensorType:
    """Of an empty tensor, whose shape tells a graph its run-time sizes."""
    return TensorType(DType.U8, (*map(Expr.of, symbols), Expr.of(0)))


def signature(node: fx.Node) -> str:
    """The same for nodes that do the same work on operands that are laid out alike."""

    def describe(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor) and leaf.layout is torch.strided:
            return leaf.dtype, leaf.device, leaf.shape, leaf.stride(), leaf.storage_offset()
        return leaf

    arguments = fx.node.map_arg((node.args, node.kwargs), example)
    used = [piece.args[1] for piece in results_of(node) if piece is not node]
    return str([node.target, used, fx.node.map_aggregate((arguments, example(node)), describe)])


class Support:
    """Finds out by translating each kind of node on its own."""

    def __init__(self, graph: fx.Graph, device: torch.device) -> None:
        self._device = device
        self._symbols = size_sources(graph).keys()
        self._known: dict[str, str | None] = {}

    def refusal(self, node: fx.Node) -> str | None:
        if writes(node):
            return "it writes in place"
        if not has_rule(node):
            return "codegen has no such op"
        if (key := signature(node)) not in self._known:
            self._known[key] = next(self._objections(node), None)
        return self._known[key]

    def _objections(self, node: fx.Node) -> Iterator[str]:
        results = [tensor for result in results_of(node) for tensor in tensors_of(result)]
        given = [tensor for arg in operands(node) for tensor in tensors_of(arg)]
        for tensor in (*results, *(t for t in given if t.dim() or not t.is_cpu)):
            if tensor.device != self._device:
                yield f"a tensor is on {tensor.device}, and the kernels run on {self._device}"
        if any(tensor.layout is not torch.strided for tensor in (*results, *given)):
            yield "a tensor is sparse"
        if node.kwargs.get("pin_memory"):
            yield "its result is in pinned memory"
        if not self._symbols >= set(symbols := symbols_in([node])):
            yield "a size depends on a tensor's values"
        try:
            builder = Builder()
            builder.input("sizes", sizes_type(symbols))
            values = {
                arg: builder.input(f"x{number}", type_of(example(arg), "an operand"))
                for number, arg in enumerate(operands(node))
            }
            computed = compute(builder, node, values)
        except CodegenError as error:
            yield str(error)
        if any(piece.args[1] >= len(computed) for piece in results_of(node) if piece is not node):  # type: ignore[operator]
            yield PARTIAL
        if not aliases(node) and any(not is_dense(t) or hint(t.storage_offset()) for t in results):
            yield "its result has gaps in memory"
