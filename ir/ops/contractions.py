"""Sums of products of two tensors. Floats accumulate in f32, and bytes in i32."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_letters
from typing import TYPE_CHECKING, NamedTuple

from ..dtypes import DType, promote
from ..errors import GraphError
from ..expr import Expr, product
from ..types import TensorType, broadcast_shapes
from .base import Array, Context, DTypeField, Op

if TYPE_CHECKING:
    from ..builder import Value

_TERM = r"([a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*)"
_EQUATION = re.compile(rf"{_TERM},{_TERM}(?:->{_TERM})?")


class Subscripts(NamedTuple):
    """A letter for each dimension of the two operands and of the result."""

    left: str
    right: str
    result: str

    @property
    def summed(self) -> str:
        letters = dict.fromkeys(self.left + self.right)
        return "".join(letter for letter in letters if letter not in self.result)

    def __str__(self) -> str:
        return f"{self.left},{self.right}->{self.result}"


@lru_cache(1 << 10)
def _parse(equation: str, left: TensorType, right: TensorType) -> Subscripts:
    match = _EQUATION.fullmatch(equation.replace(" ", "")[:200])
    if not match:
        raise GraphError(f"{equation!r:.60} is no equation for two operands, such as 'ik,kj->ij'")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    terms, most_hidden = [], 0
    for term, operand in zip(match.groups(), (left, right), strict=False):
        hidden = operand.rank - len(term.replace("...", ""))
        if not 0 <= hidden <= len(spare) * ("..." in term):
            raise GraphError(f"{term!r} does not have a letter for each dimension of {operand}")
        terms.append(term.replace("...", spare[:hidden][::-1]))
        most_hidden = max(most_hidden, hidden)
    once = "".join(sorted(letter for letter in ascii_letters if equation.count(letter) == 1))
    result = ("..." + once if match[3] is None else match[3]).replace(
        "...", spare[:most_hidden][::-1]
    )
    if any(len(set(term)) < len(term) for term in (*terms, result)):
        raise GraphError(
            f"{equation!r} repeats a letter within a term; diagonals are not supported"
        )
    if missing := set(result).difference(*terms):
        raise GraphError(f"{equation!r} gives a result with {min(missing)!r}, which no operand has")
    return Subscripts(terms[0], terms[1], result)


class _Contraction(Op):
    operand_counts = range(2, 3)

    out_dtype: DTypeField | None = None

    def subscripts(self, left: TensorType, right: TensorType) -> Subscripts:
        raise NotImplementedError

    def sizes(self, left: TensorType, right: TensorType) -> dict[str, Expr]:
        """Each letter's size. One of 1 broadcasts."""
        sizes: dict[str, Expr] = {}
        for term, operand in zip(self.subscripts(left, right), (left, right), strict=False):
            for letter, size in zip(term, operand.shape, strict=True):
                if size != 1 and sizes.get(letter, 1) not in (1, size):
                    raise GraphError(f"{left} and {right} do not fit: {sizes[letter]} meets {size}")
                sizes[letter] = sizes.get(letter, size) if size == 1 else size
        return sizes

    def infer(self, *operands: TensorType) -> TensorType:
        left, right = operands[:2]
        common, sizes = promote(left.dtype, right.dtype), self.sizes(left, right)
        if common is DType.BOOL:
            raise GraphError("needs numbers, not bools; cast them first")
        if self.out_dtype not in (None, common.compute, *(_HALVES if common.is_float else ())):
            raise GraphError(f"a product of {common} cannot give {self.out_dtype}; add a cast")
        keeps_type = common in _HALVES and not (left.dtype.is_fp8 and right.dtype.is_fp8)
        dtype = self.out_dtype or (common if keeps_type else common.compute)
        return TensorType(dtype, tuple(sizes[name] for name in self.subscripts(left, right).result))

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        types = [TensorType(DType.F32, tuple(map(Expr.of, x.shape))) for x in arrays[:2]]
        wide = next((x.dtype for x in arrays if x.dtype.kind == "f"), context.dtype.numpy)
        left, right = (
            x.astype(wide).sum(axes, wide, keepdims=True) if axes else x.astype(wide)
            for x, axes in zip(arrays, self.lone_axes(*types), strict=False)
        )
        return context.np.einsum(str(self.subscripts(*types)), left, right, optimize=True)

    def lone_axes(self, left: TensorType, right: TensorType) -> list[tuple[int, ...]]:
        """Of each operand, the summed axes along which the other is constant.

        As in PyTorch they are summed first, which is less work, and can make other NaNs.
        """
        ours, theirs, result = self.subscripts(left, right)

        def lone(term: str, x: TensorType, other_term: str, other: TensorType) -> tuple[int, ...]:
            shared = {name for name, size in zip(other_term, other.shape, strict=True) if size != 1}
            named = enumerate(zip(term, x.shape, strict=True))
            return tuple(
                d for d, (name, size) in named if size != 1 and name not in {*shared, *result}
            )

        return [lone(ours, left, theirs, right), lone(theirs, right, ours, left)]

    def _as_einsum(self, left: Value, right: Value, out_dtype: DType | None) -> Value:
        equation = str(self.subscripts(left.type, right.type))
        return left.einsum(right, equation=equation, out_dtype=out_dtype)


_HALVES = (DType.F16, DType.BF16)


class Einsum(_Contraction):
    """A product of two tensors in Einstein's notation, such as `bmk,bkn->bmn`.

    The result has the operands' type, or i32 for bytes and f32 for 8-bit floats, unless
    `out_dtype` names another float.
    """

    names = ("einsum",)

    equation: str

    def subscripts(self, left: TensorType, right: TensorType) -> Subscripts:
        return _parse(self.equation, left, right)

    def has_rows_and_columns(self, left: TensorType, right: TensorType) -> bool:
        ours, theirs, result = map(set, self.subscripts(left, right))
        return bool((ours - theirs) & result and (theirs - ours) & result)

    def count(self, left: TensorType, right: TensorType) -> Expr:
        """The products in each sum."""
        sizes = self.sizes(left, right)
        return product(sizes[letter] for letter in self.subscripts(left, right).summed)

    def expand(self, *operands: Value) -> Value | None:
        """It is primitive once its operands have one type, no size of 1, and no sum of one side."""
        left, right = operands
        builder, result = left.builder, self.infer(left.type, right.type)
        common = promote(left.dtype, right.dtype)
        if {left.dtype, right.dtype} & {DType.I32, DType.I64}:  # No 16-bit float holds them.
            common = common.compute
        if left.dtype is right.dtype and 1 not in (*left.shape, *right.shape):
            if any(lone := self.lone_axes(left.type, right.type)):
                return self._summed_first(operands, lone)
            is_empty = self.count(left.type, right.type) == 0
            return builder.full(result.shape, 0, result.dtype) if is_empty else None
        terms, squeezed = [], []
        subscripts = self.subscripts(left.type, right.type)
        for term, x in zip(subscripts, operands, strict=False):
            kept = {letter: size for letter, size in zip(term, x.shape, strict=True) if size != 1}
            terms.append("".join(kept))
            squeezed.append(builder.convert(x, common).reshape(tuple(kept.values())))
        remaining = "".join(letter for letter in subscripts.result if letter in "".join(terms))
        equation = str(Subscripts(terms[0], terms[1], remaining))
        value = builder.einsum(*squeezed, equation=equation, out_dtype=result.dtype)
        return value.reshape(result.shape)

    def _summed_first(self, operands: Sequence[Value], lone: list[tuple[int, ...]]) -> Value:
        subscripts, wide = self.subscripts(*(x.type for x in operands)), operands[0].dtype.compute
        terms, sums = [], []
        for term, x, axes in zip(subscripts, operands, lone, strict=False):
            terms.append("".join(letter for dim, letter in enumerate(term) if dim not in axes))
            sums.append(x.cast(wide).sum(axes).cast(wide) if axes else x.cast(wide))
        equation = str(Subscripts(terms[0], terms[1], subscripts.result))
        return sums[0].einsum(sums[1], equation=equation)


class Matmul(_Contraction):
    """As NumPy's `@`: leading dimensions broadcast, and either operand may be a vector."""

    names = ("matmul",)

    def subscripts(self, left: TensorType, right: TensorType) -> Subscripts:
        if not left.rank or not right.rank:
            raise GraphError(f"needs at least one dimension on each side, not {left} and {right}")
        if left.shape[-1] != right.shape[-min(2, right.rank)]:
            raise GraphError(f"the columns of {left} do not match the rows of {right}")
        rows, columns = "m" * (left.rank > 1), "n" * (right.rank > 1)
        return _parse(f"...{rows}k,...k{columns}->...{rows}{columns}", left, right)

    def expand(self, *operands: Value) -> Value:
        return self._as_einsum(operands[0], operands[1], self.out_dtype)


class Linear(_Contraction):
    """`x @ weight.T`, plus a bias if there is a third operand."""

    names = ("linear",)
    operand_counts = range(2, 4)

    def subscripts(self, left: TensorType, right: TensorType) -> Subscripts:
        if right.rank != 2 or left.shape[-1:] != right.shape[1:]:
            raise GraphError(f"the weight must be [outputs, inputs] for {left}, not {right}")
        return _parse("...k,nk->...n", left, right)

    def infer(self, *operands: TensorType) -> TensorType:
        result = super().infer(*operands)
        for bias in operands[2:]:
            fits = broadcast_shapes(result.shape, bias.shape) == result.shape
            if not fits or bias.dtype.is_float != result.dtype.is_float:
                raise GraphError(f"the bias {bias} does not fit a result of {result}")
        return result

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        return sum(arrays[2:], super().evaluate(context, *arrays))

    def expand(self, *operands: Value) -> Value:
        x, weight, *bias = operands
        if not bias:
            return self._as_einsum(x, weight, self.out_dtype)
        return self._as_einsum(x, weight, promote(x.dtype, weight.dtype).compute) + bias[0]
