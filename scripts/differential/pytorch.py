"""The reference against PyTorch, one node at a time, so that no error can grow or hide."""

import math
import warnings

import numpy as np
import torch
import torch.nn.functional as F

from codegen import CheckError
from codegen.gen.passes.precision import picks
from codegen.gen.running.accuracy import gives_either_zero
from codegen.gen.running.arrays import to_array, to_tensor
from codegen.ir.dtypes import DType
from codegen.ir.ops.pointwise import Pointwise, Rule
from codegen.ir.ops.sources import Source
from codegen.ir.reference import Arithmetic, Float64, evaluate_node

_RENAMED = {
    "copy": torch.clone,
    "fma": lambda a, b, c: a * b + c,
    "trunc_divide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "clip": lambda x, low, high: torch.minimum(torch.maximum(x, low), high),
    "ndtr": lambda x: torch.special.erfc(-x * math.sqrt(0.5)) / 2,
    "silu": F.silu,
    "softplus": lambda x: F.softplus(x, threshold=40),
    "equal": torch.eq,
    "max": torch.amax,
    "min": torch.amin,
}
_DIVISIONS = ("fmod", "remainder", "floor_divide", "trunc_divide")


def compare_with_pytorch(case):
    graph = case.graph
    values = dict(zip(graph.inputs, case.inputs, strict=True))
    for node in graph.nodes:
        dtype, types = node.type.dtype, graph.operand_types(node)
        args = [values[arg] if isinstance(arg, str) else arg for arg in node.args]
        eager = evaluate_node(node, types, args, case.sizes, Arithmetic())
        values[node.name] = np.array(eager.astype(dtype.numpy), order="C")
        # Arithmetic is compared in float64, and all else bit for bit in its own types.
        is_exact = picks(node) or isinstance(node.op, Source) or node.op.op in ("cast", "pad")
        is_wide = dtype.is_float and not is_exact and node.op.op != "stack"
        ours = evaluate_node(node, types, args, case.sizes, Float64()) if is_wide else eager
        with warnings.catch_warnings(action="ignore"):
            theirs = _run(node, types, [_tensor(arg, is_wide) for arg in args], case.sizes)
        if dtype.saturates:
            theirs = theirs.double().clamp(*dtype.limits)
        if dtype.is_float and not is_wide:
            theirs = theirs.to(_dtype(dtype))
        _compare(node, ours, to_array(theirs), is_wide, args)


def _tensor(arg, is_wide):
    """PyTorch has next to no ops on 8-bit floats."""
    if not isinstance(arg, np.ndarray):
        return arg
    tensor = to_tensor(arg)
    is_fp8 = tensor.is_floating_point() and tensor.itemsize == 1
    return tensor.double() if is_wide else tensor.float() if is_fp8 else tensor


def _compare(node, ours, theirs, is_wide, args):
    if ours.shape != theirs.shape:
        raise CheckError(f"{node.op.op} gives shape {ours.shape}, and PyTorch {theirs.shape}")
    sizes = (np.abs(np.float64(arg)) for arg in args)
    scale = max((size[np.isfinite(size)].max(initial=1) for size in sizes), default=1)
    theirs = theirs.astype(ours.dtype)
    if is_wide:
        agrees = np.isclose(ours, theirs, 1e-9, 1e-11 * scale, equal_nan=True)
    else:
        agrees = (ours == theirs) | ((ours != ours) & (theirs != theirs))
    if isinstance(node.op, Pointwise) and node.type.dtype.is_float and not gives_either_zero(node):
        agrees &= (ours != 0) | (theirs != 0) | (np.signbit(ours) == np.signbit(theirs))
    if not np.all(agrees):
        ours, theirs = (np.asarray(x)[~agrees][0] for x in (ours, theirs))
        raise CheckError(f"{node.op.op} differs from PyTorch: {node.name} has {ours}, not {theirs}")


def _run(node, types, args, sizes):
    op, shape = node.op, node.type.concrete_shape(sizes)
    dtype = _dtype(node.type.dtype)
    if isinstance(op, Pointwise):
        result = _pointwise(node, types, args)
        return result if node.type.dtype.is_float else result.to(dtype)
    if isinstance(op, Source):
        return _source(op, shape, dtype, sizes)
    x, *rest = args
    match op.op:
        case "cast":
            return x.double() if node.type.dtype.saturates else x.to(dtype)
        case "reshape" | "squeeze":
            return x.reshape(shape)
        case "transpose":
            return x.permute(list(reversed(range(x.ndim))) if op.axes is None else op.axes)
        case "slice":
            start, stop = (b if b is None else b.evaluate(sizes) for b in (op.start, op.stop))
            return torch.ops.aten.slice(x, op.axis, start, stop, op.step)
        case "broadcast_to":
            return x.expand(shape)
        case "flip":
            return x.flip(_axes(op, x))
        case "expand_dims":
            return x.unsqueeze(op.axis)
        case "concat" | "stack":
            return getattr(torch, op.op)(args, op.axis)
        case "pad":
            widths = [width for pair in reversed(op.pad_width) for width in pair]
            fill = torch.full((), op.constant_values, dtype=x.dtype).item()
            return F.pad(x, widths, value=fill)
        case "gather" | "take":
            return _index(op, x, rest[0].long())
        case "matmul" | "linear" | "einsum":
            args = args if node.type.dtype.is_float else [arg.long() for arg in args]
            multiply = {"matmul": torch.matmul, "linear": F.linear}.get(op.op)
            result = multiply(*args) if multiply else torch.einsum(op.equation, *args)
            return result if node.type.dtype.is_float else result.to(dtype)
        case "softmax" | "log_softmax":
            return getattr(torch, op.op)(x, op.axis)
        case "gelu":
            return F.gelu(x, approximate=op.approximate)
        case "leaky_relu":
            return F.leaky_relu(x, op.negative_slope)
        case "layer_norm" | "rms_norm":
            rank = len(op.normalized_shape or ()) or (rest[0].ndim if rest else 1)
            return getattr(F, op.op)(x, x.shape[-rank:], *rest, eps=op.eps)
        case "group_norm" if not all(part.isfinite().all() for part in rest):
            # PyTorch folds the weight into the mean, and so makes NaN of an infinite one.
            weight, bias, *_ = *(part.reshape(-1, *[1] * (x.ndim - 2)) for part in rest), 0
            return torch.group_norm(x, op.num_groups, eps=op.eps) * weight + bias
        case "group_norm":
            return torch.group_norm(x, op.num_groups, *rest, eps=op.eps)
        case "argmax" | "argmin":
            x = x.byte() if x.dtype is torch.bool else x
            return getattr(torch, op.op)(x, op.axis, op.keepdims)
    return _reduce(op, x).reshape(shape)


def _axes(op, x):
    return np.ravel(range(x.ndim) if op.axis is None else op.axis).astype(int).tolist()


def _reduce(op, x):
    """Over one flat axis, since PyTorch's `prod` takes no more."""
    axes = [axis % x.ndim for axis in _axes(op, x)]
    x = x.movedim(axes, list(range(len(axes)))) if axes else x
    x = x.reshape(math.prod(x.shape[: len(axes)]), *x.shape[len(axes) :])
    options = {"correction": op.ddof} if op.op in ("var", "std") else {}
    result = (_RENAMED.get(op.op) or getattr(torch, op.op))(x, 0, **options)
    return result.bool() if op.op in ("any", "all") else result


def _pointwise(node, types, args):
    name, common = node.op.op, node.op.operand_dtypes(*types)[-1]

    def converted(arg):
        """Graphs narrow no integer to its partner's type, as PyTorch does: see docs/ops.md."""
        if not torch.is_tensor(arg):
            is_compared = common.is_float and node.op.definition.rule in (Rule.TEST, Rule.SELECT)
            arg = torch.tensor(arg, dtype=_widest(arg))
            arg = arg.to(_dtype(common)) if is_compared else arg
        return arg.to(torch.float64 if is_wide else _dtype(common.compute))

    is_wide = any(torch.is_tensor(arg) and arg.dtype is torch.float64 for arg in args)
    if name == "where":
        return torch.where(args[0], *map(converted, args[1:]))
    if name == "pow" and not torch.is_tensor(args[1]):
        return converted(args[0]) ** args[1]
    args = list(map(converted, args))
    function = _RENAMED.get(name) or getattr(torch, name)
    if name in _DIVISIONS and not common.is_float:
        # PyTorch raises on a divisor of 0, and may trap on -1.
        a, b = args
        awkward = (b == 0) | (b == -1)
        ours = a * b if name.endswith("divide") else a * 0
        return torch.where(awkward, ours, function(a, torch.where(awkward, 1, b)))
    return function(*args)


def _dtype(dtype):
    return getattr(torch, dtype.long_name)


def _widest(number):
    return torch.float64 if isinstance(number, float) else torch.int64


def _index(op, table, index):
    """PyTorch raises on an index outside the table, where graphs give NaN or 0."""
    size, axis = table.shape[op.axis], op.axis % table.ndim
    shape = [1 if dim == axis else length for dim, length in enumerate(table.shape)]
    missing = table.new_full(shape, math.nan if table.is_floating_point() else 0)
    table = torch.cat([table, missing], axis)
    index = torch.where((index < -size) | (index >= size), size, index + size * (index < 0))
    return (
        table.gather(axis, index) if op.op == "gather" else table[(slice(None),) * axis + (index,)]
    )


def _source(op, shape, dtype, sizes):
    match op.op:
        case "full":
            made = torch.full(shape, op.fill_value, dtype=_widest(op.fill_value))
        case "constant":
            made = torch.tensor(op.value, dtype=torch.float64)
        case "tensor":
            return torch.frombuffer(bytearray(op.data), dtype=dtype).reshape(shape)
        case "iota":
            made = torch.arange(shape[op.axis]).reshape(-1, *[1] * (len(shape) - 1))
            made = made.movedim(0, op.axis).expand(shape)
        case "arange":
            made = torch.arange(op.start, max(op.start, op.stop.evaluate(sizes)), op.step)
        case _:
            made = torch.tensor(op.value.evaluate(sizes))
    return made if DType.parse(dtype).saturates else made.to(dtype)
