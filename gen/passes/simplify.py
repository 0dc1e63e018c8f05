"""Lowers a graph to a target's primitives, folding constants and sharing repeated work."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from ...ir.builder import Builder, Value
from ...ir.dtypes import DType, Scalar
from ...ir.errors import UnsupportedError
from ...ir.expr import Expr
from ...ir.graph import Graph, Node
from ...ir.kernel import COMBINING_OP, identity
from ...ir.ops import make_op
from ...ir.ops.assembly import Concat
from ...ir.ops.base import Op
from ...ir.ops.pointwise import ROUNDINGS, Cast, Pointwise
from ...ir.ops.reductions import Reduce
from ...ir.ops.sources import Full, Source, Tensor
from ...ir.ops.views import Reshape, Transpose, View
from ...ir.types import TensorType

Arguments = Sequence[Value | Scalar]


def simplify(graph: Graph, native_ops: frozenset[str], sizes: Mapping[str, str]) -> Graph:
    """The same outputs, in order, from primitives alone. `sizes` renames the run-time sizes."""
    builder = _Simplifier(graph, native_ops)
    renamed = {old: new for old, new in sizes.items() if old != new}
    values = {
        name: builder.input(name, TensorType(declared.dtype, _rename(declared.shape, renamed)))
        for name, declared in graph.inputs.items()
    }
    for node in live_nodes(graph):
        op = node.op
        if renamed:
            op = op.model_copy(update={k: _rename(v, renamed) for k, v in vars(op).items()})
        args = [values[arg] if isinstance(arg, str) else arg for arg in node.args]
        values[node.name] = builder.lower(node.name, op, args)
    return builder.build(*(builder.computed(name, values[name]) for name in graph.outputs)).pruned()


def live_nodes(graph: Graph) -> tuple[Node, ...]:
    return graph.pruned().nodes


def _rename(attribute: Any, sizes: Mapping[str, str]) -> Any:
    if isinstance(attribute, tuple):
        return tuple(_rename(item, sizes) for item in attribute)
    return attribute.substitute(sizes) if isinstance(attribute, Expr) else attribute


class _Simplifier(Builder):
    """Simplifies each op as it is applied, so that expansions come out simplified too."""

    def __init__(self, graph: Graph, native_ops: frozenset[str]) -> None:
        super().__init__(graph.name)
        self._native_ops = native_ops
        self._known: dict[Hashable, Value] = {}
        self._source = ""
        # Concats that repeat their operands would otherwise double a constant at each step.
        given = (node.type.numel for node in graph.nodes if isinstance(node.op, Tensor))
        self._most_folded = max(2**20, 4 * sum(map(int, given)))
        self._newest: Value | None = None
        for name in graph.types:
            self._namer.reserve(name)

    def lower(self, name: str, op: Op, args: Arguments) -> Value:
        """The last step of a user's node keeps that node's name."""
        self._source, self._newest = name, None
        value = self.apply(op, args)
        if value is self._newest:
            node = self.nodes.pop(value.name)
            value.name = name
            self.nodes[name] = node.model_copy(update={"name": name})
        return value

    def computed(self, name: str, value: Value) -> Value:
        """An output needs a kernel to write it, even where it repeats an input or a constant."""
        if value.name in self.nodes and not isinstance(self.nodes[value.name].op, Tensor):
            return value
        self._source = name
        return self._add(make_op("copy", {}), [value], value.type)

    def apply(self, op: Op, args: Arguments, name: str | None = None) -> Value:
        result = op.infer(*(arg.type if isinstance(arg, Value) else arg for arg in args))
        if isinstance(op, Full):
            value = result.dtype.round(op.fill_value)
            op = Full(op="full", shape=result.shape, fill_value=value, dtype=result.dtype)
            return self._add(op, (), result)
        if 0 in result.shape:
            return self.full(result.shape, 0, result.dtype)
        if isinstance(op, Pointwise):
            args = self._with_literals(op, args, result)
        simpler = self._fold(op, args, result)
        if simpler is None:
            simpler = self._rewrite(op, args, result)
        if simpler is None and op.op not in self._native_ops:
            simpler = op.expand_in(self) if isinstance(op, Source) else op.expand(*args)
            if simpler is None and isinstance(op, Pointwise):
                raise UnsupportedError(f"node {self._source!r}: this target has no {op.op}")
        if simpler is None:
            return self._add(op, args, result)
        return self.convert(simpler, result.dtype)

    def _add(self, op: Op, args: Arguments, result: TensorType) -> Value:
        # Python has 1 == 1.0 == True and 0.0 == -0.0, so numbers are told apart by their text.
        names = tuple(arg.name if isinstance(arg, Value) else arg for arg in args)
        key = (op, repr(op.fill_value if isinstance(op, Full) else names))
        if key not in self._known:
            name = self._namer.unique(f"{self._source}_{op.op}")
            self.nodes[name] = Node(name=name, op=op, args=names, type=result, source=self._source)
            self._known[key] = self._newest = Value(self, name, result)
        return self._known[key]

    def _op_of(self, arg: Value | Scalar) -> Op | None:
        node = self.nodes.get(arg.name) if isinstance(arg, Value) else None
        return node.op if node else None

    def _with_literals(self, op: Pointwise, args: Arguments, result: TensorType) -> Arguments:
        """Constant operands as bare numbers, where that changes no type."""
        ops = [self._op_of(arg) for arg in args]
        if not any(isinstance(made, Full) for made in ops):
            return args
        bare = [m.fill_value if isinstance(m, Full) else a for m, a in zip(ops, args, strict=True)]
        before, after = ([a.type if isinstance(a, Value) else a for a in x] for x in (args, bare))
        same = op.operand_dtypes(*before) == op.operand_dtypes(*after)
        return bare if same and op.infer(*after) == result else args

    def _fold(self, op: Op, args: Arguments, result: TensorType) -> Value | None:
        ops = [self._op_of(arg) for arg in args if isinstance(arg, Value)]
        if not args or not all(isinstance(made, Full | Tensor) for made in ops):
            return None
        if isinstance(op, Cast) and isinstance(args[0], Value) and args[0].type == result:
            return args[0]
        if isinstance(op, Reshape) and isinstance(ops[0], Tensor):
            return self.tensor(result.dtype, tuple(map(int, result.shape)), ops[0].data)
        uniform = all(isinstance(made, Full) for made in ops)
        first = ops[0].fill_value if ops and isinstance(ops[0], Full) else math.nan
        if uniform and isinstance(op, View | Cast) and math.isfinite(first):
            return self.full(result.shape, result.dtype.round(first), result.dtype)
        uniform = uniform and isinstance(op, Pointwise | View | Cast)
        stored = sum(math.prod(made.shape) for made in ops if isinstance(made, Tensor))
        if not uniform and (result.numel.constant or math.inf) > min(stored, self._most_folded):
            return None
        shapes = [arg.shape for arg in args if isinstance(arg, Value)]
        if not uniform and any(size.symbols for shape in shapes for size in shape):
            return None

        from ...ir.reference import Arithmetic, evaluate_node

        def run(op: Op, result: TensorType, types: Sequence[Any], values: Sequence[Any]) -> Any:
            node = Node(name="", op=op, args=(), type=result, source="")
            return evaluate_node(node, types, values, {}, Arithmetic())

        types = [arg.type if isinstance(arg, Value) else arg for arg in args]
        values = []
        for arg, made in zip(args, map(self._op_of, args), strict=True):
            if uniform or made is None or not isinstance(arg, Value):
                values.append(made.fill_value if isinstance(made, Full) else arg)
            else:
                values.append(run(made, arg.type, (), ()))
        if uniform:
            if not isinstance(op, View):
                wide = result.dtype.compute if result.dtype.is_float else result.dtype
                first = run(op, TensorType(wide, ()), types, values).item()  # `full` rounds it.
            return self.full(result.shape, first, result.dtype)
        array = run(op, result, types, values).astype(result.dtype.numpy, copy=False)
        return self.tensor(result.dtype, array.shape, array.tobytes())

    def _rewrite(self, op: Op, args: Any, result: TensorType) -> Value | None:
        """A cheaper form of a primitive, if it has one."""
        if not args:
            return None
        x: Value = args[0]
        match op:
            case Pointwise():
                return self._rewrite_pointwise(op, args, result)
            case Cast() if x.type == result:
                return x
            case Reshape() if isinstance(self._op_of(x), Reshape) and x.type != result:
                (inner,) = self.nodes[x.name].operands
                declared = self.inputs.get(inner) or self.nodes[inner].type
                return Value(self, inner, declared).reshape(result.shape)
            case Transpose():
                return x if op.order(x.rank) == list(range(x.rank)) else None
            case View() if x.type == result and op.op != "flip":
                return x
            case Reduce() if op.count(x.type) == 0:
                combiner = next(name for name in COMBINING_OP if name == op.op)
                return self.full(result.shape, identity(combiner, result.dtype), result.dtype)
            case Reduce() if op.count(x.type) == 1:
                only = x.reshape(result.shape)  # A sum starts from 0, so -0 loses its sign.
                return only + 0.0 if op.op == "sum" and x.dtype.is_float else only
            case Concat():
                parts = [self.convert(part, result.dtype) for part in args if 0 not in part.shape]
                if [part.name for part in parts] != [part.name for part in args]:
                    return self.concat(parts, axis=op.axis)
                return x if len(parts) == 1 else None
        return None

    def _rewrite_pointwise(self, op: Pointwise, args: Any, result: TensorType) -> Value | None:
        x, last = args[0], args[-1]
        if op.op == "trunc_divide" and result.dtype.is_float:
            return self.div(*(self.convert(arg, DType.F32) for arg in args)).trunc()
        if (decided := self._decided(op, args, result)) is not None:
            if not isinstance(decided, Value):
                return self.full(result.shape, decided, result.dtype)
            return decided.broadcast_to(result.shape)
        if not isinstance(x, Value) or x.shape != result.shape:
            return None
        if op.op == "copy" or (op.op in ROUNDINGS and not x.dtype.is_float):
            return x
        if isinstance(last, Value) or len(args) != 2:
            return None
        if op.op in ("add", "sub") and last == 0 and result.dtype.is_integer:
            return x
        if op.op in ("mul", "div") and last == 1:
            return x
        if op.op == "div" and abs(math.frexp(last)[0]) == 0.5 and 1e-30 < abs(last) < 1e30:
            return self.mul(x, 1 / last)
        if op.op == "pow":
            return self._power(self.convert(x, result.dtype.compute), last)
        return None

    def _decided(self, op: Pointwise, args: Arguments, result: TensorType) -> Value | Scalar | None:
        """The operand that is the result, where a mask is the same everywhere."""
        fills = [m.fill_value if isinstance(m := self._op_of(a), Full) else a for a in args]
        if op.op == "where" and not isinstance(fills[0], Value):
            return args[1] if fills[0] else args[2]
        if op.op in ("bitwise_and", "bitwise_or") and result.dtype is DType.BOOL:
            for fill, other in zip(fills, args[::-1], strict=True):
                if not isinstance(fill, Value):
                    return other if bool(fill) == (op.op == "bitwise_and") else fill
        return None

    def _power(self, x: Value, exponent: float) -> Value | None:
        if exponent in (0.5, -0.5):
            return x.sqrt() if exponent > 0 else x.rsqrt()
        # Each product rounds, so longer chains of floats would be less exact than `pow`.
        if x.dtype.is_float and exponent not in (-2, -1, 0, 1, 2, 3):
            return None
        result = self.full(x.shape, 1, x.dtype)
        for bit in f"{abs(int(exponent)):b}":
            result = result * result
            result = x * result if bit == "1" else result
        return 1 / result if exponent < 0 else result
