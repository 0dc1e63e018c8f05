"""Runs a Triton function on the CPU, op for op, and checks every access that it makes.

Many blocks run at once: each value is an array with the block as its first dimension.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....ir.dtypes import DType
from ....ir.errors import CheckError
from ....ir.ops.base import Context
from ....ir.ops.pointwise import Pointwise
from ....ir.types import TensorType
from .program import ELEMENTS, Function, Op, Region, Type, walk

Array = NDArray[Any]

_BATCH_LANES = 1 << 18
_NUMPY = {ELEMENTS[dtype]: dtype.numpy for dtype in DType if dtype is not DType.U8}


def _unsigned(x: Array) -> Array:
    return x if x.dtype == bool else x.view(f"u{x.itemsize}")


def _fma(a: Array, b: Array, c: Array) -> Array:
    return a.astype(np.float64) * b + c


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
            *("arith.sitofp", "arith.fptosi", "ttg.convert_layout"),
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
    "arith.select": np.where,
    "math.fma": _fma,
    "math.exp2": lambda x: np.exp2(x.astype(np.float64)),
    "math.rsqrt": lambda x: 1 / np.sqrt(x.astype(np.float64)),
}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Memory:
    """A buffer, and which of its elements hold a value."""

    def __init__(self, name: str, array: Array, *, is_written: bool) -> None:
        flat = array.reshape(-1)
        self.name = name
        self.data = flat.view(np.int8) if flat.itemsize == 1 else flat
        self.written = None if is_written else np.zeros(flat.size, bool)

    def check_whole(self) -> None:
        if self.written is not None and not self.written.all():
            missing = np.flatnonzero(~self.written)
            raise CheckError(
                f"{self.name}[{missing[0]}] is never written ({len(missing)} elements in all)"
            )


@dataclass(frozen=True)
class _Pointers:
    memory: Memory
    offsets: Array


class _Frame:
    """The values of some blocks. One made for a branch sees only the blocks that took it."""

    def __init__(
        self, count: int, outer: _Frame | None = None, picked: Array | None = None
    ) -> None:
        self.count = count
        self.values: dict[str, Any] = {}
        self._outer = outer
        self._picked = picked

    def __getitem__(self, name: str) -> Any:
        if name not in self.values:
            assert self._outer is not None, f"%{name} is not defined"
            self.values[name] = _move(self._outer[name], self._pick)
        return self.values[name]

    def _pick(self, array: Array) -> Array:
        return array if len(array) == 1 else array[self._picked]

    def narrowed(self, chosen: Array) -> _Frame:
        picked = np.flatnonzero(np.broadcast_to(chosen, self.count))
        return _Frame(len(picked), self, picked)


def _move(value: Any, how: Callable[[Array], Array]) -> Any:
    return (
        replace(value, offsets=how(value.offsets)) if isinstance(value, _Pointers) else how(value)
    )


def run(function: Function, blocks: int, arguments: Sequence[Memory | int]) -> None:
    widest = max(math.prod(r.type.shape) for op in walk(function.body) for r in op.results)
    batch = max(1, _BATCH_LANES // widest)
    for start in range(0, blocks, batch):
        ids = np.arange(start, min(blocks, start + batch), dtype=np.int32)
        frame = _Frame(len(ids))
        frame.values[_BLOCK] = ids
        for parameter, argument in zip(function.body.arguments, arguments, strict=True):
            frame.values[parameter.name] = (
                _Pointers(argument, np.zeros(1, np.int64))
                if isinstance(argument, Memory)
                else np.array([argument], np.int32)
            )
        try:
            with np.errstate(all="ignore"):
                _run_region(function.body, frame)
        except CheckError as error:
            raise CheckError(f"{function.name}: {error}") from None


_BLOCK = "<block>"


def _run_region(region: Region, frame: _Frame) -> list[Any]:
    for op in region.ops:
        args = [frame[operand.name] for operand in op.operands]
        if op.name == "scf.if":
            if (taken := frame.narrowed(args[0])).count:
                _run_region(op.regions[0], taken)
        elif op.name == "scf.for":
            frame.values |= zip((r.name for r in op.results), _loop(op, args, frame), strict=True)
        elif op.name == "tt.split":
            frame.values |= zip(
                (r.name for r in op.results), np.moveaxis(args[0], -1, 0), strict=True
            )
        elif op.name == "tt.store":
            _store(args[0], args[1], args[2:])
        elif op.results:  # The others only signal between kernels, which here run in turn.
            (result,) = op.results
            value = _compute(op, result.type, args, frame)
            if not result.type.is_pointer:
                value = np.asarray(value).astype(_NUMPY[result.type.element], copy=False)
                assert value.shape[1:] == result.type.shape, f"%{result.name} has the wrong shape"
            frame.values[result.name] = value
    return [frame[value.name] for value in region.yields]


def _compute(op: Op, type: Type, args: list[Any], frame: _Frame) -> Any:
    attributes: Mapping[str, Any] = op.attributes
    match op.name:
        case "arith.constant":
            return np.broadcast_to(
                np.array(attributes["value"], _NUMPY[type.element]), (1, *type.shape)
            )
        case "tt.get_program_id":
            return frame[_BLOCK]
        case "tt.make_range":
            return np.arange(attributes["end"])[None]
        case "tt.expand_dims":
            return np.expand_dims(args[0], attributes["axis"] + 1)
        case "tt.splat" | "tt.broadcast":
            added = (1,) * len(type.shape) if op.name == "tt.splat" else ()
            return _move(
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
            return _move(args[0], lambda offsets: offsets + args[1])
        case "tt.load":
            return _load(args[0], args[1:], op.results[0].name)
        case "arith.cmpf" | "arith.cmpi":
            predicate = attributes["predicate"]
            if predicate == "one":  # Unlike `!=`, false for a NaN.
                return (args[0] < args[1]) | (args[0] > args[1])
            unsigned = op.name == "arith.cmpi" and predicate.startswith("u")
            return _RELATIONS[predicate[-2:]](*(map(_unsigned, args) if unsigned else args))
        case "tt.elementwise_inline_asm" if attributes["meaning"] == "round to bf16":
            return args[0].astype(DType.BF16.numpy)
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


def _loop(op: Op, args: list[Any], frame: _Frame) -> list[Array]:
    """Blocks that make the same number of trips run together."""
    start, stops, step, *initial = args
    counter, *names = (argument.name for argument in op.regions[0].arguments)
    results = [np.empty((frame.count, *x.shape[1:]), x.dtype) for x in initial]
    for stop in np.unique(stops):
        chosen = np.broadcast_to(stops == stop, frame.count)
        inner = frame.narrowed(chosen)
        carried = [inner[operand.name] for operand in op.operands[3:]]
        for trip in range(start.item(), stop, step.item()):
            inner.values[counter] = np.array([trip], stops.dtype)
            inner.values |= zip(names, carried, strict=True)
            carried = _run_region(op.regions[0], inner)
        for result, value in zip(results, carried, strict=True):
            result[chosen] = value
    return results


def _touched(pointers: _Pointers, mask: list[Array], verb: str, *others: Array) -> list[Array]:
    """The offsets of the lanes that are on, those lanes, and `others` at the same shape."""
    offsets, on, *rest = np.broadcast_arrays(pointers.offsets, *(mask or [np.array(True)]), *others)
    offsets, memory = offsets[on], pointers.memory
    outside = offsets[(offsets < 0) | (offsets >= len(memory.data))]
    if len(outside):
        raise CheckError(
            f"{verb} {memory.name}[{outside[0]}], out of bounds: it has {len(memory.data)} elements"
        )
    return [offsets, on, *rest]


def _load(pointers: _Pointers, mask: list[Array], name: str) -> Array:
    """Lanes that are off get a value that will spoil any result that it reaches."""
    offsets, on = _touched(pointers, mask, f"%{name} reads")
    memory = pointers.memory
    if memory.written is not None and not memory.written[offsets].all():
        raise CheckError(f"%{name} reads elements of {memory.name} that nothing has written")
    values = np.full(on.shape, 0x5B if memory.data.dtype.kind == "i" else np.nan, memory.data.dtype)
    values[on] = memory.data[offsets]
    return values


def _store(pointers: _Pointers, values: Array, mask: list[Array]) -> None:
    offsets, on, values = _touched(pointers, mask, "writes", values)
    memory = pointers.memory
    if memory.written is None:
        raise CheckError(f"writes to the input {memory.name}")
    memory.data[offsets] = values[on]
    memory.written[offsets] = True
