"""Judges outputs against the reference.

A float's error against float64 may be twice that of eager arithmetic, plus one rounding of its
type. Integers and bools must be exact, but for elements that float rounding leaves undecided.
"""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from ...ir.dtypes import DType
from ...ir.expr import product
from ...ir.graph import Graph, Node
from ...ir.ops.contractions import Einsum, Linear, Matmul
from ...ir.ops.reductions import Reduction
from ...ir.ops.sources import Source
from ...ir.reference import Arithmetic, Array, Float64, evaluate
from ..passes.precision import jumps, picks

_F32_ROUNDING = DType.F32.epsilon / 2
# NVIDIA's tensor cores cut partial sums of fp8 products to about 14 bits, many times over.
_FP8_SUM_ROUNDING = 2.0**-12
# They cut other sums towards zero too, in eager PyTorch as well, so errors grow with the depth.
_DEPTH_PER_ROUNDING = 128
_JITTERS = (0, 2, -2, 0)  # Each run's bias, in roundings.
_MOST_REROUNDINGS = 128
_MOST_REROUNDED_ELEMENTS = 1 << 27  # Over all those runs, to keep a large graph's verdict quick.


@dataclass(frozen=True)
class Verdict:
    output: str
    error: float  # The largest, against float64.
    allowed: float
    is_right: bool
    is_rerounded: bool = False  # Whether it took the element-by-element runs to decide.


def gives_either_zero(node: Node) -> bool:
    """Whether the sign of a zero that it gives depends on the order of its operands."""
    is_sum = isinstance(node.op, Reduction | Einsum | Matmul | Linear) and node.op.op != "prod"
    return is_sum or node.op.op in ("maximum", "minimum", "clip", "relu")


class _Jittered(Arithmetic):
    """Eager arithmetic as another library might do it, with other roundings and summing orders.

    One run of NumPy's can be luckily exact, and would then allow no error at all.
    """

    working = np.float64

    def __init__(self, graph: Graph, sizes: Mapping[str, int], seed: int, bias: float) -> None:
        self._sizes = sizes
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
        self._last_operand = value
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
        if node.op.op in ("ndtr", "gelu"):  # What PyTorch rounds is erf, before it adds 1.
            half = self._last_operand / 2 if node.op.op == "gelu" else np.asarray(0.5)
            jittered = self._jitter(node, value - half, 0, rounding) + half
            value = np.where(abs(value) > 4 * rounding * abs(half), jittered, value)
        value = value if node.op.op == "cast" else self._jitter(node, value, self._bias, rounding)
        return super().result(node, np.asarray(value))


class _Rerounded(_Jittered):
    """16-bit roundings fall elsewhere too: fusing drops some, and a running rescale moves one."""

    def result(self, node: Node, value: Array) -> Array:
        generator = random.Random(f"{self._seed} {node.name}")
        if gives_either_zero(node):
            zeros = generator.choice([value, -value, abs(value), -abs(value)])
            value = np.where(value == 0, zeros, value)
        dtype, rounded = node.type.dtype, super().result(node, value)
        if dtype.itemsize != 2 or isinstance(node.op, Source):
            return rounded
        way, scale = generator.randrange(3), generator.uniform(0.5, 1)
        if way == 0:
            return rounded
        if way == 1 or picks(node):
            return value
        moved = dtype.round_array(np.asarray(value * scale)).astype(self.working) / scale
        return np.where(rounded == value, value, moved)


class _Reach:
    """The values that each element of an output takes, over many runs of eager arithmetic."""

    def __init__(self, dtype: DType, output: Array, exact: Array, eager: Array) -> None:
        self._output = output.astype(exact.dtype)
        # Where eager arithmetic has lost a number that the type holds, its error has no bound.
        is_held = dtype.is_float and abs(exact) <= dtype.largest
        self._is_met = np.asarray(is_held & ~np.isfinite(eager) & np.isfinite(self._output))
        self._low, self._high = np.full(output.shape, np.nan), np.full(output.shape, np.nan)

    def add(self, run: Array) -> None:
        self._is_met |= ~_differs(self._output, run)
        finite = np.where(np.isfinite(run), run, np.nan)
        self._low, self._high = np.fmin(self._low, finite), np.fmax(self._high, finite)

    def covers(self) -> Array:
        """The elements that lie in that range, doubled about its middle."""
        width = self._high - self._low
        within = abs(self._output - (self._low + width / 2)) <= width
        return np.asarray(self._is_met | (within & (width > 0)))


class Judge:
    """Judges any number of results for one graph and its inputs."""

    def __init__(self, graph: Graph, inputs: Sequence[Array]) -> None:
        self._graph, self._inputs = graph, inputs

    @cached_property
    def _runs(self) -> list[list[Array]]:
        """In float64, then eagerly, and then those that have been needed of `_JITTERS`."""
        return [evaluate(self._graph, self._inputs, kind()) for kind in (Float64, Arithmetic)]

    def __call__(self, outputs: Sequence[Array]) -> list[Verdict]:
        # Further runs only ever widen the bound, so most results need none of them.
        verdicts = self._verdicts(outputs)
        for seed in range(len(self._runs) - 2, len(_JITTERS)):
            if not _are_right(verdicts):
                self._runs.append(self._run(_Jittered, seed))
                verdicts = self._verdicts(outputs)
        if _are_right(verdicts) or not all(map(self._has_its_type, self._graph.outputs, outputs)):
            return verdicts
        return self._element_by_element(outputs) or verdicts

    def _run(self, kind: type[_Jittered], seed: int) -> list[Array]:
        arithmetic = kind(self._graph, self._sizes, seed, _JITTERS[seed % len(_JITTERS)])
        return evaluate(self._graph, self._inputs, arithmetic)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        arrays = dict(zip(self._graph.inputs, self._inputs, strict=True))
        return {size: arrays[name].shape[dim] for size, (name, dim) in self._graph.sizes.items()}

    def _has_its_type(self, name: str, output: Array) -> bool:
        type = self._graph.types[name]
        return (output.shape, output.dtype) == (type.concrete_shape(self._sizes), type.dtype.numpy)

    def _verdicts(self, outputs: Sequence[Array], excused: Sequence[Array] = ()) -> list[Verdict]:
        return [
            _judge(
                name, self._graph.types[name].dtype, output, runs, excused[n] if excused else False
            )
            if self._has_its_type(name, output)
            else Verdict(name, np.inf, 0, False)
            for n, (name, output, *runs) in enumerate(
                zip(self._graph.outputs, outputs, *self._runs, strict=True)
            )
        ]

    def _element_by_element(self, outputs: Sequence[Array]) -> list[Verdict] | None:
        """Where few elements decide the bound, eager's error can be small by luck in every run.

        These further runs excuse only the elements that they themselves move as far.
        """
        elements = sum(type.numel.evaluate(self._sizes) for type in self._graph.types.values())
        seeds = range(min(_MOST_REROUNDINGS, _MOST_REROUNDED_ELEMENTS // max(elements, 1)))
        dtypes = (self._graph.types[name].dtype for name in self._graph.outputs)
        reaches = list(map(_Reach, dtypes, outputs, *self._runs[:2]))
        for run in chain(self._runs, (self._run(_Rerounded, seed) for seed in seeds)):
            for reach, values in zip(reaches, run, strict=True):
                reach.add(values)
            if _are_right(verdicts := self._verdicts(outputs, [r.covers() for r in reaches])):
                return [replace(verdict, is_rerounded=True) for verdict in verdicts]
        return None


def judge(graph: Graph, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Verdict]:
    return Judge(graph, inputs)(outputs)


def _are_right(verdicts: Sequence[Verdict]) -> bool:
    return all(verdict.is_right for verdict in verdicts)


def _differs(a: Array, b: Array) -> Array:
    different: Array = (a != b) & ((a == a) | (b == b))
    return different


def _judge(
    name: str, dtype: DType, output: Array, runs: list[Array], excused: Array | bool
) -> Verdict:
    exact, *eager = runs
    output = np.where(excused, exact, output.astype(exact.dtype))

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
        largest = float(np.abs(exact[np.abs(exact) <= dtype.largest]).max(initial=0))
        allowed += dtype.epsilon / 2 * max(largest, dtype.smallest_normal)
        return Verdict(name, error, allowed, error <= allowed)
    undecided = np.logical_or.reduce([e > 0 for e in theirs])
    return Verdict(name, error, allowed, error <= allowed and bool(novel.sum() <= undecided.sum()))
