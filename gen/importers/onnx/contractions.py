"""Matrix products."""

from __future__ import annotations

from collections import Counter
from string import ascii_letters

from ....ir.builder import Value
from ....ir.errors import GraphError, UnsupportedError
from .rule import Call, rule


@rule("MatMul")
def _matmul(call: Call, a: Value, b: Value) -> Value:
    return a @ b


@rule("Gemm")
def _gemm(call: Call, a: Value, b: Value, c: Value | None = None) -> Value:
    """The equation transposes the weight, which would otherwise be folded into a copy."""
    a = a.mT if call["transA"] and a.rank > 1 else a
    if not a.rank or b.rank != 2 or a.shape[-1] != b.shape[bool(call["transB"])]:
        raise GraphError(f"cannot multiply {a.type} by {b.type}")
    equation = f"...k,{'nk' if call['transB'] else 'kn'}->...n"
    result = _scaled(a.einsum(b, equation=equation, out_dtype=a.dtype.compute), call["alpha"])
    return result if c is None or not call["beta"] else result + _scaled(c, call["beta"])


def _scaled(x: Value, factor: float) -> Value:
    return (
        x
        if factor == 1
        else x * (int(factor) if factor.is_integer() and x.dtype.is_integer else factor)
    )


@rule("Einsum")
def _einsum(call: Call, *operands: Value) -> Value:
    """Multiplies from left to right, keeping the letters that are still to be used."""
    terms, result = _terms(call["equation"], operands)
    if any(len(set(term)) < len(term) for term in terms):
        raise UnsupportedError("diagonals are not supported")
    x, letters = operands[0], terms[0]
    for position in range(1, len(operands)):
        later = "".join([result, *terms[position + 1 :]])
        kept = "".join(dict.fromkeys(c for c in later if c in letters + terms[position]))
        x, letters = (
            x.einsum(operands[position], equation=f"{letters},{terms[position]}->{kept}"),
            kept,
        )
    if summed := tuple(axis for axis, letter in enumerate(letters) if letter not in result):
        x, letters = x.sum(summed), "".join(letter for letter in letters if letter in result)
    return x if letters == result else x.transpose([letters.index(letter) for letter in result])


def _terms(equation: str, operands: tuple[Value, ...]) -> tuple[list[str], str]:
    """With letters in place of each ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    terms, most_hidden = [], 0
    for term, x in zip(given.split(","), operands, strict=True):
        hidden = max(x.rank - len(term) + 3, 0) if "..." in term else 0
        terms.append(term.replace("...", spare[:hidden][::-1]))
        most_hidden = max(most_hidden, hidden)
        if len(terms[-1]) != x.rank:
            raise GraphError(f"{term!r:.60} does not have a letter for each dimension of {x.type}")
    if not arrow:
        result = "..." + "".join(
            sorted(c for c, n in Counter(given).items() if n == 1 and c.isalpha())
        )
    return terms, result.replace("...", spare[:most_hidden][::-1])
