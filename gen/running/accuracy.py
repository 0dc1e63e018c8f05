"""Judges outputs against the reference.

A float's error against float64 may be twice that of eager arithmetic, plus one rounding of its
type. Integers and bools must be exact, but for elements that float rounding leaves undecided.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.dtypes import DType
from ...ir.expr import product
from ...ir.graph import Graph, Node
from ...ir.ops.contractions import Einsum, Linear, Matmul
from ...ir.ops.sources import Source
from ...ir.reference import Arithmetic, Array, Float64, evaluate
from ..passes.precision import jumps, picks

_F32_ROUNDING = DType.F32.epsilon / 2
# NVIDIA's tensor cores cut partial sums of fp8 products to about 14 bits, many times over.
_FP8_SUM_ROUNDING = 2.0**-12
# They cut other sums towards zero too, in eager PyTorch as well, so errors grow with the depth.
_DEPTH_PER_ROUNDING = 128


@dataclass(frozen=True)
class Verdict:
    output: str
    error: float  # The largest, against float64.
    allowed: float
    is_right: bool


class _Jittered(Arithmetic):
    """Eager arithmetic as another library might do it, with other roundings and summing orders.

    One run of NumPy's can be luckily exact, and would then allow no error at all.
    """

    working = np.float64

    def __init__(self, graph: Graph, inputs: Sequence[Array], seed: int, bias: float) -> None:
        shapes = dict(zip(graph.inputs, (array.shape for array in inputs), strict=True))
        self._sizes = {size: shapes[name][dim] for size, (name, dim) in graph.sizes.items()}
        self._types = graph.types
        self._seed = seed
        self._bias = bias

    def _jitter(self, node: Node, value: Array, bias: float, rounding: float) -> Array:
        if picks(node) or jumps(node) or isinstance(node.op, Source) or value.dtype.kind != "f":
            return value
        # Noise that depends on the value alone keeps equal elements equal.
        noise = np.cos(np.frexp(np.nan_to_num(value))[0] * (1e9 + self._seed))
        jittered: Array = value * (1 + (2 * noise + bias) * rounding)
        return jittered

    def operand(self, node: Node, value: Array) -> Array:
        return value if node.op.op == "cast" else self._jitter(node, value, 0, _F32_ROUNDING)

    def _rounding(self, node: Node) -> float:
        if not isinstance(node.op, Einsum | Matmul | Linear):
            return _F32_ROUNDING
        left, right = (self._types[str(name)] for name in node.args[:2])
        if left.dtype.is_fp8 and right.dtype.is_fp8:
            return _FP8_SUM_ROUNDING
        if DType.F32 in (left.dtype, right.dtype):
            return _F32_ROUNDING
        sizes = node.op.sizes(left, right)
        depth = product(sizes[letter] for letter in node.op.subscripts(left, right).summed)
        return _F32_ROUNDING * max(1, depth.evaluate(self._sizes) / _DEPTH_PER_ROUNDING)

    def result(self, node: Node, value: Array) -> Array:
        rounding = self._rounding(node)
        value = value if node.op.op == "cast" else self._jitter(node, value, self._bias, rounding)
        return super().result(node, np.asarray(value))


def judge(graph: Graph, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Verdict]:
    exact = evaluate(graph, inputs, Float64())
    eager = [evaluate(graph, inputs)]

    def verdicts() -> list[Verdict]:
        return [
            _judge(name, graph.types[name].dtype, outputs[n], exact[n], [run[n] for run in eager])
            for n, name in enumerate(graph.outputs)
        ]

    # The further runs only ever widen the bound, so most results need none of them.
    for seed, bias in enumerate((0, 2, -2, 0)):
        if all(verdict.is_right for verdict in verdicts()):
            break
        eager.append(evaluate(graph, inputs, _Jittered(graph, inputs, seed, bias)))
    return verdicts()


def _differs(a: Array, b: Array) -> Array:
    different: Array = (a != b) & ((a == a) | (b == b))
    return different


def _judge(name: str, dtype: DType, output: Array, exact: Array, eager: list[Array]) -> Verdict:
    if output.shape != exact.shape or output.dtype != dtype.numpy:
        return Verdict(name, np.inf, 0, False)
    output = output.astype(exact.dtype)

    def errors(values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            gap = np.abs(values.astype(np.float64) - exact)
        # Integers beyond 2^53 may differ by less than float64 can show.
        gap = np.maximum(gap, not dtype.is_float)
        return np.where(_differs(values, exact), np.nan_to_num(gap, nan=np.inf, posinf=np.inf), 0)

    theirs = [errors(run) for run in eager]
    allowed = 2 * max(float(e[np.isfinite(e)].max(initial=0)) for e in theirs)
    novel = np.logical_and.reduce([_differs(output, run) for run in (exact, *eager)])
    # An overflow that eager arithmetic has too is no error of ours.
    ours = np.where(novel | np.isfinite(errors(output)), errors(output), 0)
    error = float(ours.max(initial=0))
    if dtype.is_float:
        largest = float(np.abs(exact[np.isfinite(exact)]).max(initial=0))
        allowed += dtype.epsilon / 2 * max(largest, dtype.smallest_normal)
        return Verdict(name, error, allowed, error <= allowed)
    undecided = np.logical_or.reduce([e > 0 for e in theirs])
    return Verdict(name, error, allowed, error <= allowed and bool(novel.sum() <= undecided.sum()))
