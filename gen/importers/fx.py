"""Turns a functional FX graph of ATen ops into a graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import torch
from torch import fx
from torch.fx.experimental import symbolic_shapes

from ...ir.builder import Builder, Value
from ...ir.dtypes import DType
from ...ir.errors import GraphError, UnsupportedError
from ...ir.expr import Expr, product
from ...ir.graph import Graph
from ...ir.types import TensorType
from .aten import RULES, Call

NO_VALUES = "is on the meta device, so it has no values to store"
PARTIAL = "only its first result is supported, and a gradient needs the others"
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
                known = constant_names.get(id(tensor))
                constants[id(tensor)] = _constant(
                    builder, tensor, None if known in inputs else known
                )
            results[node] = constants[id(tensor)]
        elif node.op == "call_function":
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), results.__getitem__)
            try:
                results[node] = translate(builder, node, args, kwargs)
            except (GraphError, UnsupportedError) as error:
                raise UnsupportedError(f"{name}: {label(node)}: {error}") from None
    return builder.build(*map(results.__getitem__, nodes[-1].args[0])).pruned()  # type: ignore[arg-type]


def op_name(node: fx.Node) -> str:
    """Without its overload. An op and its copying or in-place twin are one op to us."""
    name = getattr(node.target, "overloadpacket", node.target).__name__  # type: ignore[union-attr]
    name = str(name).removesuffix("_")
    return name if name in ("_to_copy", "index_copy") else name.removesuffix("_copy")


def label(node: fx.Node) -> str:
    return str(getattr(node.target, "overloadpacket", op_name(node)))


def _is_tensor_op(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and op_name(node) not in _SIZE_QUERIES


def writes(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def _written(node: fx.Node) -> tuple[fx.Node, bool]:
    """Where the memory that `node` writes comes from, and whether a view shares it."""
    shared = False
    while writes(node) or is_view(node):
        node = node.all_input_nodes[0]
        shared = shared or is_view(node) or any(map(is_view, node.users))
    return node, shared


def _needed_nodes(graph: fx.Graph) -> list[fx.Node]:
    needed: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if node.op == "output" or node in needed or writes(node):
            needed.update([node, *node.all_input_nodes])
    return [node for node in graph.nodes if node in needed]


def has_rule(node: fx.Node) -> bool:
    if not _is_tensor_op(node):
        return False
    name, space = op_name(node), label(node).split(".")[0]
    reinterprets = getattr(node.target, "_overloadname", "") == "dtype" and name == "view"
    # Other prims share their names with ATen ops, but not their meanings.
    known = space in ("aten", "codegen") or label(node) == "prims.convert_element_type"
    return known and name in RULES and not reinterprets


def _is_supported(node: fx.Node) -> bool:
    name = op_name(node)
    if _is_tensor_op(node):
        # Writes that remain are PyTorch's own, to temporaries. Later uses refer to their results.
        aliased = writes(node) and _written(node)[1]
        return has_rule(node) and not aliased
    return name in {"getitem", *_SIZE_QUERIES, *_WHOLE_ARITHMETIC, *_FLOAT_ARITHMETIC}


def _refuse_unsupported(nodes: list[fx.Node], name: str, inputs: Mapping[Any, Value]) -> None:
    calls = [node for node in nodes if node.op == "call_function"]
    for owner, _ in map(_written, filter(writes, calls)):
        if owner in inputs:
            written = inputs[owner].name
            raise UnsupportedError(f"{name} writes to its input {written!r}; return a new tensor")
        if owner.op == "get_attr":
            raise UnsupportedError(f"{name} {WRITES_STATE}")
    if refused := {label(node) for node in calls if not _is_supported(node)}:
        listed = ", ".join(sorted(refused))
        raise UnsupportedError(f"{name} uses ops that are not supported: {listed}")


def size_of(size: int | torch.SymInt) -> Expr:
    """In PyTorch's own symbols."""
    if isinstance(size, int):
        return Expr.of(size)

    def convert(term: Any) -> Expr:
        kind = type(term).__name__
        if term.is_Integer:
            return Expr.of(int(term))
        if term.is_Symbol and term in symbolic_shapes.free_unbacked_symbols(term):
            raise UnsupportedError("a size depends on a tensor's values")
        if term.is_Symbol:
            if size.node.shape_env.var_to_range[term].lower < 0:
                raise UnsupportedError("a whole number given at run time may be negative")
            return Expr.of(str(term))
        if kind in _SIZE_TERMS:
            return reduce(_SIZE_TERMS[kind], map(convert, term.args))
        if kind in ("Pow", "PowByNatural") and term.args[1].is_Integer and term.args[1] > 0:
            return product([convert(term.args[0])] * int(term.args[1]))
        raise UnsupportedError(f"graphs cannot express the size {term}")

    return convert(size.node.expr)


def _divided(apply: Callable[[Expr, Expr], Expr], size: Expr, divisor: Expr) -> Expr:
    if divisor.symbols or int(divisor) < 1:
        raise UnsupportedError(f"cannot divide {size} by {divisor}")
    return apply(size, divisor)


_SIZE_TERMS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Max": Expr.max,
    "Min": Expr.min,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), partial(_divided, operator.floordiv)),
    **dict.fromkeys(("Mod", "PythonMod"), partial(_divided, operator.mod)),
}


def type_of(tensor: torch.Tensor, role: str) -> TensorType:
    return TensorType(dtype_of(tensor, role), tuple(map(size_of, tensor.shape)))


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


def translate(builder: Builder, node: fx.Node, args: Any, kwargs: Any) -> Any:
    name, example = op_name(node), node.meta.get("val")
    if name == "getitem":
        if args[1] >= len(args[0]):
            raise UnsupportedError(PARTIAL)
        return args[0][args[1]]
    if not _is_tensor_op(node):
        return _size_arithmetic(builder, name, args, isinstance(example, torch.SymFloat))
    if isinstance(example, torch.Tensor):
        dtype = dtype_of(example, "its result")
        return builder.convert(RULES[name](Call(builder, dtype), *args, **kwargs), dtype)
    # A rule may leave out the last results, such as those that only a gradient needs.
    first = dtype_of(example[0], "its result") if example else DType.F32
    values = RULES[name](Call(builder, first), *args, **kwargs)
    pairs = zip(values, example or (), strict=False)
    return [builder.convert(value, dtype_of(tensor, "its result")) for value, tensor in pairs]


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
