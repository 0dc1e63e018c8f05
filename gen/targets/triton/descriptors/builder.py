"""Builds Triton-level functions that move tiles through descriptors.

Offsets, bounds, conditions and pointers do not affect an encoding, so each is a `ub.poison`.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace

from .....ir.errors import ArgumentError
from .....ir.layouts import Blocked, NvmmaShared, SharedLayout, SwizzledShared
from .....ir.names import Namer
from ..program import Function, Kind, Op, Region, Type, Value
from ..spelling import spell_shape
from .encodings import SWIZZLES, Shape, at_rank, bits_of, split_at_rank

Body = Callable[..., Value | Sequence[Value] | None]

_WARPS = 4
_WARP_SIZE = 32
_HIGHEST_RANK = 5  # Of a tensor map.
_FEWEST_GATHERED_ROWS = 8
_FEWEST_GATHERED_BITS = 256  # In a row.
_REDUCTIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_NOUNS = {Kind.DESCRIPTOR: "descriptor", Kind.SHARED: "buffer", Kind.VALUE: "tensor"}
_INDEX, _STRIDE, _CONDITION = Type("i32"), Type("i64"), Type("i1")


class ProgramBuilder:
    """One function. A public one is a kernel."""

    def __init__(self, name: str, public: bool = True) -> None:
        self._name, self._public = name, public
        self._check_name(name)
        self._names = Namer()
        self._arguments: list[Value] = []
        self._returned: tuple[Value, ...] = ()
        self._ops: list[Op] = []
        self._visible: ChainMap[str, Value] = ChainMap()
        self._placeholders: ChainMap[Type, Value] = ChainMap()

    def function(self) -> Function:
        self._check_outermost("function")
        body = Region(tuple(self._arguments), tuple(self._ops), self._returned)
        return Function(self._name, _WARPS, body, public=self._public)

    def argument(self, name: str, block_shape: Sequence[int], element: str) -> Value:
        value = self._named(name, self._descriptor_type(block_shape, element))
        self._arguments.append(value)
        self._visible.maps[-1][name] = value
        return value

    def make_descriptor(self, name: str, block_shape: Sequence[int], element: str) -> Value:
        result = self._named(name, self._descriptor_type(block_shape, element))
        types = [Type(element, kind=Kind.POINTER)]
        types += [_INDEX] * len(block_shape) + [_STRIDE] * len(block_shape)
        self._append("tt.make_tensor_descriptor", [result], [*map(self._placeholder, types)])
        return result

    def reinterpret_descriptor(self, name: str, block_shape: Sequence[int], element: str) -> Value:
        """A descriptor from a pointer to a tensor map that was filled in elsewhere."""
        result = self._named(name, self._descriptor_type(block_shape, element))
        raw = self._placeholder(Type("i8", kind=Kind.POINTER))
        self._append("ttng.reinterpret_tensor_descriptor", [result], [raw])
        return result

    def tensor(self, shape: Sequence[int], element: str, *, cta_split: Sequence[int] = ()) -> Value:
        """Stands for a tensor that is computed in registers."""
        result = self._fresh("tensor", self._tensor_type(shape, element, cta_split))
        self._append("ub.poison", [result], [])
        return result

    def load(
        self,
        descriptor: Value,
        shape: Sequence[int] | None = None,
        *,
        cta_split: Sequence[int] = (),
    ) -> Value:
        """`shape` is the block's, or that without some leading 1s."""
        block = self._check(descriptor, Kind.DESCRIPTOR)
        type = self._tensor_type(block.shape if shape is None else shape, block.element, cta_split)
        offsets = self._block_offsets(descriptor, type)
        result = self._fresh(f"{descriptor.name}.tile", type)
        self._append("tt.descriptor_load", [result], [descriptor, *offsets])
        return result

    def gather(self, descriptor: Value, rows: int, *, cta_split: Sequence[int] = ()) -> Value:
        block = self._check(descriptor, Kind.DESCRIPTOR)
        type = self._tensor_type((rows, block.shape[-1]), block.element, cta_split)
        offsets = self._row_offsets(descriptor, type)
        result = self._fresh(f"{descriptor.name}.rows", type)
        self._append("tt.descriptor_gather", [result], [descriptor, *offsets])
        return result

    def store(self, descriptor: Value, tensor: Value | None = None) -> None:
        """Without `tensor`, it stores one of the block's shape."""
        self._append("tt.descriptor_store", [], self._store_operands(descriptor, tensor))

    def reduce_store(
        self, descriptor: Value, tensor: Value | None = None, kind: str = "add"
    ) -> None:
        if kind not in _REDUCTIONS:
            raise self._error(f"a store cannot reduce by {kind!r}; use {', '.join(_REDUCTIONS)}")
        operands = self._store_operands(descriptor, tensor)
        self._append("tt.descriptor_reduce", [], operands, kind=kind)

    def scatter(self, descriptor: Value, tensor: Value) -> None:
        self._check(descriptor, Kind.DESCRIPTOR)
        offsets = self._row_offsets(descriptor, self._check(tensor, Kind.VALUE))
        self._append("tt.descriptor_scatter", [], [descriptor, *offsets, tensor])

    def local_alloc(self, tensor: Value, encoding: SharedLayout) -> Value:
        """A buffer in shared memory that holds `tensor`."""
        buffer = self._buffer(tensor, encoding)
        self._append("ttg.local_alloc", [buffer], [tensor])
        return buffer

    def local_store(self, tensor: Value, buffer: Value | SharedLayout) -> Value:
        """Given an encoding, it first allocates an empty buffer. Returns the buffer."""
        if not isinstance(buffer, Value):
            buffer = self._buffer(tensor, buffer)
            self._append("ttg.local_alloc", [buffer], [])
        source, target = self._check(tensor, Kind.VALUE), self._check(buffer, Kind.SHARED)
        if (source.shape, source.element) != (target.shape, target.element):
            raise self._error(f"{_spell(target)} {buffer.name} cannot hold a {_spell(source)}")
        self._append("ttg.local_store", [], [tensor, buffer])
        return buffer

    def select(self, first: Value, second: Value) -> Value:
        self._check_types("select's second value", [second], [self._check(first)])
        result = self._fresh("selected", first.type)
        self._append("arith.select", [result], [self._placeholder(_CONDITION), first, second])
        return result

    def if_(self, then: Body, otherwise: Body = lambda: None) -> tuple[Value, ...]:
        """Each branch takes nothing, and returns what it yields."""
        condition = self._placeholder(_CONDITION)
        first = self._region(then, [], "the first branch")
        types = [value.type for value in first.yields]
        second = self._region(otherwise, [], "the second branch", types)
        return self._nest("scf.if", types, [condition], first, second)

    def for_(self, initial: Sequence[Value], body: Body) -> tuple[Value, ...]:
        """`body` takes the carried values, and returns those for the next round."""
        types = [*map(self._check, initial)]
        region = self._region(body, types, "the loop's body", types)
        region = replace(region, arguments=(self._fresh("step", _INDEX), *region.arguments))
        return self._nest("scf.for", types, [self._placeholder(_INDEX)] * 3 + [*initial], region)

    def while_(self, initial: Sequence[Value], condition: Body, body: Body) -> tuple[Value, ...]:
        """`condition` takes the carried values, and returns the body's arguments or the results."""
        types = [*map(self._check, initial)]
        before = self._region(condition, types, "the loop's condition")
        forwarded = [value.type for value in before.yields]
        after = self._region(body, forwarded, "the loop's body", types)
        before = replace(before, yields=(self._placeholder(_CONDITION), *before.yields))
        return self._nest("scf.while", forwarded, initial, before, after)

    def call(self, callee: Function, *arguments: Value) -> tuple[Value, ...]:
        expected = [value.type for value in callee.body.arguments]
        self._check_types(f"the call of {callee.name}", arguments, expected)
        results = tuple(self._fresh(f"{callee.name}.result", v.type) for v in callee.body.yields)
        self._append("tt.call", results, arguments, callee=callee.name)
        return results

    def return_(self, *values: Value) -> None:
        """Sets what the function returns at its end."""
        self._check_outermost("return_")
        for value in values:
            self._check(value)
        self._returned = values

    def _append(
        self, op: str, results: Sequence[Value], operands: Sequence[Value], **attributes: str
    ) -> None:
        self._ops.append(Op(op, tuple(results), tuple(operands), attributes))
        self._visible.update((result.name, result) for result in results)

    def _nest(
        self, op: str, types: Sequence[Type], operands: Sequence[Value], *regions: Region
    ) -> tuple[Value, ...]:
        results = tuple(self._fresh(f"{op.removeprefix('scf.')}.result", type) for type in types)
        self._append(op, results, operands)
        self._ops[-1] = replace(self._ops[-1], regions=regions)
        return results

    def _region(
        self, body: Body, types: Sequence[Type], what: str, yields: Sequence[Type] | None = None
    ) -> Region:
        arguments = tuple(self._fresh("carried", type) for type in types)
        outer = self._ops, self._visible, self._placeholders
        self._ops, self._placeholders = [], self._placeholders.new_child()
        self._visible = self._visible.new_child({value.name: value for value in arguments})
        try:
            returned = body(*arguments) or ()
            values = tuple(returned) if isinstance(returned, Sequence) else (returned,)
            found = [*map(self._check, values)]
            self._check_types(what, values, found if yields is None else yields)
            return Region(arguments, tuple(self._ops), values)
        finally:
            self._ops, self._visible, self._placeholders = outer

    def _fresh(self, stem: str, type: Type) -> Value:
        return Value(self._names.unique(stem), type)

    def _named(self, name: str, type: Type) -> Value:
        self._check_name(name)
        if name in self._names:
            raise self._error(f"the name {name} is taken")
        return self._fresh(name, type)

    def _placeholder(self, type: Type) -> Value:
        if type not in self._placeholders:
            stem = "any.pointer" if type.is_pointer else f"any.{type.element}"
            self._placeholders[type] = self._fresh(stem, type)
            self._append("ub.poison", [self._placeholders[type]], [])
        return self._placeholders[type]

    def _descriptor_type(self, shape: Sequence[int], element: str) -> Type:
        bits_of(element)
        if not 1 <= len(shape) <= _HIGHEST_RANK or not _powers_of_two(shape):
            raise self._error(f"shape {tuple(shape)} is not 1 to {_HIGHEST_RANK} powers of two")
        return Type(element, tuple(shape), kind=Kind.DESCRIPTOR)

    def _tensor_type(self, shape: Sequence[int], element: str, cta_split: Sequence[int]) -> Type:
        sizes = self._descriptor_type(shape, element).shape
        rank, split = len(sizes), self._checked_split(cta_split, sizes)
        lanes, warps = at_rank((_WARP_SIZE,), rank), at_rank((_WARPS,), rank)[::-1]
        order = tuple(reversed(range(rank)))
        return Type(element, sizes, Blocked((1,) * rank, lanes, warps, order, split))

    def _checked_split(self, cta_split: Sequence[int], shape: Shape) -> Shape:
        if cta_split and (
            len(cta_split) != len(shape)
            or not _powers_of_two(cta_split)
            or any(size % parts for size, parts in zip(shape, cta_split, strict=True))
        ):
            raise self._error(f"CTA split {tuple(cta_split)} does not divide {spell_shape(shape)}")
        return split_at_rank(tuple(cta_split), len(shape))

    def _buffer(self, tensor: Value, encoding: SharedLayout) -> Value:
        type = self._check(tensor, Kind.VALUE)
        if not isinstance(encoding, NvmmaShared | SwizzledShared):
            raise self._error(f"{encoding!r} is not a shared-memory encoding")
        rank = encoding.rank if isinstance(encoding, NvmmaShared) else len(encoding.order)
        if rank != len(type.shape):
            raise self._error(f"an encoding of rank {rank} cannot hold a {_spell(type)}")
        if isinstance(encoding, NvmmaShared):
            if encoding.swizzle_bytes not in (*SWIZZLES, 0):
                raise self._error(f"a swizzle is 0, 32, 64 or 128, not {encoding.swizzle_bytes}")
            split = self._checked_split(encoding.cta_split, type.shape)
            encoding = replace(encoding, cta_split=split)
        return self._fresh("buffer", replace(type, layout=encoding, kind=Kind.SHARED))

    def _store_operands(self, descriptor: Value, tensor: Value | None) -> list[Value]:
        block = self._check(descriptor, Kind.DESCRIPTOR)
        tensor = tensor or self.tensor(block.shape, block.element)
        offsets = self._block_offsets(descriptor, self._check(tensor, Kind.VALUE))
        return [descriptor, *offsets, tensor]

    def _block_offsets(self, descriptor: Value, tile: Type) -> list[Value]:
        block, rank = descriptor.type, len(descriptor.type.shape)
        fits = len(tile.shape) <= rank and at_rank(tile.shape, rank) == block.shape
        if not fits or tile.element != block.element:
            raise self._error(f"{_spell(block)} {descriptor.name} cannot move a {_spell(tile)}")
        return [self._placeholder(_INDEX)] * rank

    def _row_offsets(self, descriptor: Value, tile: Type) -> list[Value]:
        block, bits = descriptor.type, bits_of(tile.element)
        rows, columns = tile.shape[0], tile.shape[-1]
        if len(tile.shape) != 2 or (block.shape, block.element) != ((1, columns), tile.element):
            cause = "the block must be one row of the tensor"
        elif rows < _FEWEST_GATHERED_ROWS or columns * bits < _FEWEST_GATHERED_BITS or bits > 32:
            cause = "it takes 8 rows or more, of 32 bytes or more, of elements up to 32 bits"
        else:
            return [*map(self._placeholder, (self._tensor_type((rows,), "i32", ()), _INDEX))]
        raise self._error(
            f"{_spell(block)} {descriptor.name} cannot gather or scatter a {_spell(tile)}: {cause}"
        )

    def _check(self, value: Value, kind: Kind | None = None) -> Type:
        if not isinstance(value, Value):
            raise self._error(f"{value!r} is not a value")
        if self._visible.get(value.name) is not value:
            raise self._error(f"{value.name} belongs to another function, or to a closed region")
        if kind and value.type.kind is not kind:
            raise self._error(f"{value.name} is a {_spell(value.type)}, not a {_NOUNS[kind]}")
        return value.type

    def _check_types(self, what: str, values: Sequence[Value], types: Sequence[Type]) -> None:
        found = [*map(self._check, values)]
        if found != list(types):
            given, needed = (", ".join(map(_spell, each)) for each in (found, types))
            needed = "other layouts" if given == needed else f"({needed})"
            raise self._error(f"{what} gives ({given}), but needs {needed}")

    def _check_name(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise self._error(f"{name!r} is no name: use a letter, then letters, digits, _ and .")

    def _check_outermost(self, method: str) -> None:
        if len(self._visible.maps) > 1:
            raise self._error(f"{method} cannot be used inside a loop or a branch")

    def _error(self, cause: str) -> ArgumentError:
        return ArgumentError(f"{self._name}: {cause}")


def _powers_of_two(sizes: Sequence[int]) -> bool:
    return all(isinstance(size, int) and size > 0 and size.bit_count() == 1 for size in sizes)


def _spell(type: Type) -> str:
    return f"{spell_shape(type.shape)} {type.element} {_NOUNS.get(type.kind, 'pointer')}"
