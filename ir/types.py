"""Tensor types, and their text form: `bf16[tokens, 4096]`."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

from .dtypes import DType
from .errors import GraphError
from .expr import ONE, Expr, product

Shape = tuple[Expr, ...]

MAX_RANK = 12
MAX_ELEMENTS = 2**48
MAX_SIZE_PARTS = 256
_MAX_SIZE_TEXT = 1000
_WORD = re.compile(r"[^\s()*/%+,-]+")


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
        match = re.fullmatch(r"([\w.]++)\s*+(?:\[(.*)\])?", text.strip(), re.DOTALL)
        if not match or len(text) > MAX_RANK * _MAX_SIZE_TEXT:
            raise GraphError(f"{text!r:.80} is not a type; write one like bf16[tokens, 4096]")
        dtype = DType.parse(match[1])
        sizes, depth = [""], 0
        for letter in match[2] or "":
            depth += (letter == "(") - (letter == ")")
            if letter == "," and not depth:  # A comma inside parentheses belongs to min(a, b).
                sizes.append("")
            else:
                sizes[-1] += letter
        if not sizes[-1].strip():
            sizes.pop()
        if not all(size.strip() for size in sizes):
            raise GraphError(f"{text!r:.80} has a comma with no size before it")
        return TensorType(dtype, tuple(parse_size(size.strip()) for size in sizes))


def bounded(size: Expr) -> Expr:
    """Sizes can double in length at each step, so each step is held to a limit."""
    if size.length > MAX_SIZE_PARTS:
        raise GraphError(f"a size has grown past the limit of {MAX_SIZE_PARTS} names and numbers")
    if any(abs(coefficient) > 2**63 for _, coefficient in size.terms):
        raise GraphError("a size does not fit in i64")
    return size


def show_shape(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def parse_size(size: object) -> Expr:
    """A whole number, a name, or arithmetic on them with `+ - * // %` and `min`."""
    if isinstance(size, Expr):
        return size
    if isinstance(size, Integral) and not isinstance(size, bool):
        return bounded(Expr.of(int(size)))
    problem = GraphError(
        f"{size!r:.60} is not a size; write a whole number, a name, or arithmetic such as 2 * heads"
    )
    if not isinstance(size, str) or len(size) > _MAX_SIZE_TEXT:
        raise problem
    if size.strip().isidentifier():  # Python's keywords are names too.
        return Expr.of(size.strip())

    # Python's parser sees stand-ins, since it refuses keywords and makes like letters the same.
    names: dict[str, str] = {}

    def stand_in(word: re.Match[str]) -> str:
        if word[0].isidentifier():
            names[key := f"_{len(names)}"] = word[0]
            return key
        if not re.fullmatch(r"0|0x[0-9a-f_]+|[1-9][0-9_]*", word[0], re.IGNORECASE):
            raise problem  # Such as the end of 1,000.
        return word[0]

    def read(node: ast.expr) -> Expr:
        return bounded(combine(node))

    def combine(node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=int(value)):
                return Expr.of(value)
            case ast.Name(id=name):
                return Expr.of(names[name])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -read(operand)
            case ast.Call(func=ast.Name(id=name), args=[left, right]) if names[name] == "min":
                return read(left).min(read(right))
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return read(left) + read(right)
            case ast.BinOp(left=left, op=ast.Sub(), right=right):
                return read(left) - read(right)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return read(left) * read(right)
            case ast.BinOp(left=left, op=ast.FloorDiv() | ast.Mod() as op, right=right):
                if (divisor := read(right).constant or 0) > 0:
                    return (
                        read(left) % divisor if isinstance(op, ast.Mod) else read(left) // divisor
                    )
        raise problem

    try:
        return read(ast.parse(_WORD.sub(stand_in, size.strip()), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise problem from None


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule. A run-time size matches only itself and 1."""
    longest: Shape = max(shapes, key=len)
    result = list(longest)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size != result[dim] and size != 1:
                listed = " and ".join(show_shape(shape) for shape in shapes if shape)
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
