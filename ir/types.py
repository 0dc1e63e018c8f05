"""Tensor types, and their text form: `bf16[tokens, 4096]`."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .dtypes import DType
from .errors import GraphError
from .expr import ONE, Expr, product

Shape = tuple[Expr, ...]

MAX_RANK = 12
MAX_ELEMENTS = 2**48
_MAX_SIZE_TEXT = 400


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> Expr:
        return product(self.shape)

    @property
    def nbytes(self) -> Expr:
        return self.numel * self.dtype.itemsize

    def concrete_shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(size.evaluate(sizes) for size in self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{show_shape(self.shape)}"

    @staticmethod
    def parse(text: str) -> TensorType:
        match = re.fullmatch(r"\s*([\w.]+)\s*(?:\[(.*)\])?\s*", text, re.DOTALL)
        if not match:
            raise GraphError(f"{text!r} is not a type; write one like bf16[tokens, 4096]")
        # A comma inside parentheses belongs to min(a, b).
        sizes = re.findall(r"(?:[^,(]|\(.*?\)+)+", match[2] or "")
        shape = tuple(parse_size(size) for size in sizes if size.strip())
        if len(re.findall(r",\s*(?=,)|^\s*,", match[2] or "")):
            raise GraphError(f"{text!r} has a comma with no size before it")
        return TensorType(DType.parse(match[1]), shape)


def show_shape(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def parse_size(size: object) -> Expr:
    """A whole number, a name, or arithmetic on them with `+ - * // %` and `min`."""
    if isinstance(size, Expr):
        return size
    if isinstance(size, int) and not isinstance(size, bool):
        return Expr.of(size)
    problem = GraphError(
        f"{size!r} is not a size; write a whole number, a name, or arithmetic such as 2 * heads"
    )
    if not isinstance(size, str) or len(size) > _MAX_SIZE_TEXT:
        raise problem
    if size.strip().isidentifier():  # Python's keywords are names too.
        return Expr.of(size.strip())

    def read(node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=int(value)):
                return Expr.of(value)
            case ast.Name(id=name):
                return Expr.of(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -read(operand)
            case ast.Call(func=ast.Name(id="min"), args=[left, right]):
                return read(left).min(read(right))
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return read(left) + read(right)
            case ast.BinOp(left=left, op=ast.Sub(), right=right):
                return read(left) - read(right)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return read(left) * read(right)
            case ast.BinOp(left=left, op=ast.FloorDiv() | ast.Mod() as op, right=right):
                if divisor := read(right).constant:
                    return (
                        read(left) % divisor if isinstance(op, ast.Mod) else read(left) // divisor
                    )
        raise problem

    try:
        return read(ast.parse(size.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        raise problem from None


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule. A run-time size matches only itself and 1."""
    result = list(max(shapes, key=len))
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size != result[dim] and size != 1:
                listed = " and ".join(show_shape(shape) for shape in shapes)
                raise GraphError(f"shapes {listed} do not broadcast: {result[dim]} against {size}")
    return tuple(result)


def strides(shape: Sequence[Expr]) -> Shape:
    """Row-major, in elements."""
    result = [ONE] * len(shape)
    for dim in reversed(range(len(shape) - 1)):
        result[dim] = result[dim + 1] * shape[dim + 1]
    return tuple(result)


def resolve_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise GraphError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def resolve_axes(axes: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """Ascending and not negative. None means every axis."""
    if axes is None:
        return tuple(range(rank))
    resolved = [resolve_axis(axis, rank) for axis in ([axes] if isinstance(axes, int) else axes)]
    if len(set(resolved)) < len(resolved):
        raise GraphError(f"axes {show_shape(resolved)} name an axis twice")
    return tuple(sorted(resolved))
