"""What each op that has one result computes. An array's first dimension is the block."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .....ir.dtypes import DType
from .....ir.ops.base import Context
from .....ir.ops.pointwise import Pointwise
from .....ir.types import TensorType
from ..program import ELEMENTS, Op, Type
from .memory import Array, load, move

NUMPY = {ELEMENTS[dtype]: dtype.numpy for dtype in DType if dtype is not DType.U8}
NUMPY["i16"] = np.dtype(np.int16)
_COARSE_BITS, _COARSE_STEP = 14, 32


def _unsigned(x: Array) -> Array:
    return x if x.dtype == bool else x.view(f"u{x.itemsize}")


def _fma(a: Array, b: Array, c: Array) -> Array:
    return a.astype(np.float64) * b + c


def _coarse_dot(left: Array, right: Array, total: Any) -> Any:
    """A model of NVIDIA's sums of fp8 products, which each instruction cuts to 14 bits."""
    for start in range(0, left.shape[-1], _COARSE_STEP):
        part = slice(start, start + _COARSE_STEP)
        fraction, exponent = np.frexp(total + left[..., part] @ right[..., part, :])
        total = np.ldexp(np.trunc(fraction * 2**_COARSE_BITS), exponent - _COARSE_BITS)
    return total


_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("arith.addf", "arith.addi"), np.add),
    **dict.fromkeys(("arith.subf", "arith.subi"), np.subtract),
    **dict.fromkeys(("arith.mulf", "arith.muli"), np.multiply),
    **dict.fromkeys(("arith.divf", "tt.precise_divf"), np.divide),
    **dict.fromkeys(("math.sqrt", "tt.precise_sqrt"), np.sqrt),
    **dict.fromkeys(("math.absf", "math.absi"), np.abs),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), np.maximum),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), np.minimum),
    **dict.fromkeys(
        [
            *("arith.extf", "arith.truncf", "arith.extsi", "arith.trunci"),
            *("arith.sitofp", "arith.fptosi", "tt.fp_to_fp", "ttg.convert_layout"),
            *("ttg.local_alloc", "ttg.local_load"),
        ],
        lambda x: x,  # The result's type does the rest.
    ),
    **dict.fromkeys(("arith.extui", "arith.uitofp"), _unsigned),
    "arith.divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "arith.remsi": np.fmod,
    "arith.divui": lambda a, b: _unsigned(a) // _unsigned(b),
    "arith.remui": lambda a, b: _unsigned(a) % _unsigned(b),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrui": lambda a, b: _unsigned(a) >> _unsigned(b),
    "arith.select": np.where,
    "math.fma": _fma,
    "math.exp2": lambda x: np.exp2(x.astype(np.float64)),
    "math.rsqrt": lambda x: 1 / np.sqrt(x.astype(np.float64)),
}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def compute(op: Op, type: Type, args: list[Any]) -> Any:
    attributes: Mapping[str, Any] = op.attributes
    match op.name:
        case "arith.constant":
            return np.broadcast_to(
                np.array(attributes["value"], NUMPY[type.element]), (1, *type.shape)
            )
        case "tt.dot" | "ttng.warp_group_dot":
            left, right = (x.astype(np.float64) for x in args[:2])  # Exact for bytes too.
            if depth := attributes.get("coarse"):
                parts = max(1, left.shape[-1] // depth) if op.name != "tt.dot" else 1
                first, *rest = zip(
                    np.split(left, parts, -1), np.split(right, parts, -2), strict=True
                )
                return _coarse_dot(*first, args[2]) + sum(_coarse_dot(*pair, 0) for pair in rest)
            return (left @ right).astype(np.float64 if type.is_float else np.int64) + args[2]
        case "tt.bitcast":
            return args[0].view(NUMPY[type.element])
        case "tt.make_range":
            return np.arange(attributes["end"])[None]
        case "tt.expand_dims":
            return np.expand_dims(args[0], attributes["axis"] + 1)
        case "tt.splat" | "tt.broadcast":
            added = (1,) * len(type.shape) if op.name == "tt.splat" else ()
            return move(
                args[0],
                lambda x: np.broadcast_to(x.reshape(x.shape + added), (len(x), *type.shape)),
            )
        case "tt.join":
            return np.stack(np.broadcast_arrays(*args), -1)
        case "tt.trans":
            return args[0].transpose(0, *(int(dim) + 1 for dim in attributes["order"].split(",")))
        case "tt.reshape":
            return args[0].reshape(-1, *type.shape)
        case "amdg.concat":
            (dim,) = np.flatnonzero(np.not_equal(type.shape, args[0].shape[1:]))
            return np.concatenate(np.broadcast_arrays(*args), dim + 1)
        case "tt.addptr":
            return move(args[0], lambda offsets: offsets + args[1])
        case "tt.load":
            return load(args[0], args[1:], op.results[0].name)
        case "arith.cmpf" | "arith.cmpi":
            predicate = attributes["predicate"]
            if predicate == "one":  # Unlike `!=`, false for a NaN.
                return (args[0] < args[1]) | (args[0] > args[1])
            unsigned = op.name == "arith.cmpi" and predicate.startswith("u")
            return _RELATIONS[predicate[-2:]](*(map(_unsigned, args) if unsigned else args))
        case "tt.elementwise_inline_asm" if attributes["meaning"] == "round to bf16":
            return args[0].astype(DType.BF16.numpy)
        case "tt.elementwise_inline_asm" if attributes["meaning"] == "narrow":
            return DType.parse(NUMPY[type.element].name).round_array(args[0])
        case "tt.elementwise_inline_asm" if attributes["meaning"] == "corrected product":
            (x, inverse, negated), fma = args, _ELEMENTWISE["math.fma"]
            exact = fma(fma(x * inverse, negated, x), inverse, x * inverse)
            return np.where((exact < 0) | (exact > 0), exact, x * inverse)
        case "tt.extern_elementwise" | "tt.elementwise_inline_asm":
            context = Context(np, TensorType(DType.F32, ()), {})
            wide = (x.astype(np.float64) for x in args)
            return Pointwise(op=attributes["meaning"]).evaluate(context, *wide)
        case "tt.reduce":
            x, axis = args[0], attributes["axis"] + 1
            while x.shape[axis] > 1:
                x = _ELEMENTWISE[op.regions[0].ops[0].name](*np.split(x, 2, axis))
            return x.squeeze(axis)
    return _ELEMENTWISE[op.name](*args)
