"""Turns a functional FX graph of ATen ops into a graph."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx

from ...ir.builder import Builder, Value
from ...ir.dtypes import DType
from ...ir.errors import GraphError, UnsupportedError
from ...ir.expr import Expr
from ...ir.graph import Graph
from ...ir.types import TensorType
from .aten import RULES, Call

NO_VALUES = "is on the meta device, so it has no values to store"
WRITES_STATE = "writes to a parameter, buffer or captured tensor"

_SIZE_QUERIES: dict[str, Any] = {
    "sym_size": lambda x, dim: x.shape[dim],
    "sym_numel": lambda x: x.type.numel,
}
_WHOLE_ARITHMETIC: dict[str, Any] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "floordiv", "mod")},
    "sym_max": Expr.max,
    "sym_min": Expr.min,
}
_FLOAT_ARITHMETIC = {
    **{name: name for name in ("add", "sub", "mul", "neg", "pow")},
    "truediv": "div",
    "sym_float": "copy",
    "_sym_sqrt": "sqrt",
    "sym_sqrt": "sqrt",
}


def dtype_of(tensor: torch.Tensor, role: str) -> DType:
    for dtype in DType:
        if tensor.dtype is getattr(torch, dtype.long_name):
            return dtype
    supported = ", ".join(dtype.long_name for dtype in DType)
    raise UnsupportedError(f"{role} is {tensor.dtype}; the dtypes are {supported}")


def from_fx(
    module: fx.GraphModule,
    name: str,
    inputs: Mapping[str, TensorType],
    constant_names: Mapping[int, str],
) -> Graph:
    """`constant_names` goes by a tensor's `id`. Each node needs its fake result in `meta`."""
    nodes = _needed_nodes(module.graph)
    builder = Builder(name)
    placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
    results: dict[fx.Node, Any] = {
        node: builder.input(*item) for node, item in zip(placeholders, inputs.items(), strict=True)
    }
    _refuse_unsupported(nodes, name, results)
    constants: dict[int, Value] = {}
    for node in nodes[:-1]:
        if node.op == "get_attr":
            tensor = operator.attrgetter(str(node.target))(module)
            if id(tensor) not in constants:
                label = constant_names.get(id(tensor))
                constants[id(tensor)] = _constant(
                    builder, tensor, None if label in inputs else label
                )
            results[node] = constants[id(tensor)]
        elif node.op == "call_function":
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), results.__getitem__)
            try:
                results[node] = _translate(builder, node, args, kwargs)
            except (GraphError, UnsupportedError) as error:
                raise UnsupportedError(f"{name}: {_label(node)}: {error}") from None
    return builder.build(*map(results.__getitem__, nodes[-1].args[0])).pruned()  # type: ignore[arg-type]


def _op_name(node: fx.Node) -> str:
    """Without its overload. An op and its copying or in-place twin are one op to us."""
    name = getattr(node.target, "overloadpacket", node.target).__name__  # type: ignore[union-attr]
    return str(name if name == "_to_copy" else name.removesuffix("_copy").removesuffix("_"))


def _label(node: fx.Node) -> str:
    return str(getattr(node.target, "overloadpacket", _op_name(node)))


def _is_tensor_op(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and _op_name(node) not in _SIZE_QUERIES


def _writes(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def _written(node: fx.Node) -> tuple[fx.Node, bool]:
    """Where the memory that `node` writes comes from, and whether a view shares it."""
    shared = False
    while _writes(node) or _is_view(node):
        node = node.all_input_nodes[0]
        shared = shared or _is_view(node) or any(map(_is_view, node.users))
    return node, shared


def _needed_nodes(graph: fx.Graph) -> list[fx.Node]:
    needed: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if node.op == "output" or node in needed or _writes(node):
            needed.update([node, *node.all_input_nodes])
    return [node for node in graph.nodes if node in needed]


def _is_supported(node: fx.Node) -> bool:
    name = _op_name(node)
    if _is_tensor_op(node):
        reinterprets = getattr(node.target, "_overloadname", "") == "dtype" and name == "view"
        known = _label(node).split(".")[0] in ("aten", "prims", "codegen")
        # Writes that remain are PyTorch's own, to temporaries. Later uses refer to their results.
        aliased = _writes(node) and _written(node)[1]
        return known and name in RULES and not reinterprets and not aliased
    return name in {"getitem", *_SIZE_QUERIES, *_WHOLE_ARITHMETIC, *_FLOAT_ARITHMETIC}


def _refuse_unsupported(nodes: list[fx.Node], name: str, inputs: Mapping[Any, Value]) -> None:
    calls = [node for node in nodes if node.op == "call_function"]
    for owner, _ in map(_written, filter(_writes, calls)):
        if owner in inputs:
            written = inputs[owner].name
            raise UnsupportedError(f"{name} writes to its input {written!r}; return a new tensor")
        if owner.op == "get_attr":
            raise UnsupportedError(f"{name} {WRITES_STATE}")
    if refused := {_label(node) for node in calls if not _is_supported(node)}:
        listed = ", ".join(sorted(refused))
        raise UnsupportedError(f"{name} uses ops that are not supported: {listed}")


def _constant(builder: Builder, tensor: torch.Tensor, name: str | None) -> Value:
    role = f"the captured tensor {name!r}" if name else "a captured tensor"
    if tensor.is_meta:
        raise UnsupportedError(f"{role} {NO_VALUES}")
    dtype = dtype_of(tensor, role)
    if not tensor.dim():
        return builder.full((), tensor.item(), dtype, name=name)
    flat = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
    data = flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
    return builder.tensor(dtype, tuple(tensor.shape), data, name=name)


def _translate(builder: Builder, node: fx.Node, args: Any, kwargs: Any) -> Any:
    name, example = _op_name(node), node.meta.get("val")
    if name == "getitem":
        return args[0][args[1]]
    if not _is_tensor_op(node):
        return _size_arithmetic(builder, name, args, isinstance(example, torch.SymFloat))
    if isinstance(example, torch.Tensor):
        dtype = dtype_of(example, "its result")
        return builder.convert(RULES[name](Call(builder, dtype), *args, **kwargs), dtype)
    dtypes = [dtype_of(tensor, "its result") for tensor in example or ()]
    values = RULES[name](Call(builder, next(iter(dtypes), DType.F32)), *args, **kwargs)
    return list(map(builder.convert, values, dtypes))


def _size_arithmetic(builder: Builder, name: str, args: Any, is_float: bool) -> Any:
    """A whole number is an int or an expression; a float is a value of rank 0."""
    if is_float and name in _FLOAT_ARITHMETIC:
        operands = (builder.size(x).cast("f32") if isinstance(x, Expr) else x for x in args)
        return builder.op(_FLOAT_ARITHMETIC[name], *operands)
    if name in _SIZE_QUERIES:
        size = _SIZE_QUERIES[name](*args)
    elif name in ("floordiv", "mod") and isinstance(args[1], Expr):
        if (quotient := Expr.of(args[0]).exact_div(args[1])) is None:
            raise UnsupportedError(f"cannot divide {args[0]} by the run-time size {args[1]}")
        size = quotient if name == "floordiv" else 0
    elif name in _WHOLE_ARITHMETIC and not is_float:
        size = _WHOLE_ARITHMETIC[name](*map(Expr.of, args))
    else:
        raise UnsupportedError("cannot be applied to a run-time size")
    return size if Expr.of(size).symbols else int(size)
