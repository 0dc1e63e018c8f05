"""Decides, once for the whole graph, which 16-bit values round and which ops may approximate.

16-bit floats are computed in f32 and stay there. One rounds only where the difference could be
seen: it is cast, stored, compared, multiplied as a matrix, or picked out by something that is.
An 8-bit float always rounds, and a cast to one is as exact as a cast to an integer.
Because the choice is made for the value and not for a kernel, it has the same bits at every use.
"""

from collections.abc import Collection
from dataclasses import dataclass

from ...ir.dtypes import DType
from ...ir.graph import Graph, Node
from ...ir.ops.assembly import Concat, Gather
from ...ir.ops.contractions import Einsum
from ...ir.ops.pointwise import ROUNDINGS, Cast, Pointwise, Rule
from ...ir.ops.sources import Full, Tensor
from ...ir.ops.views import View

_PICKING = frozenset({"copy", "where", "maximum", "minimum", "max", "min", "neg", "abs"})
_JUMPING = ROUNDINGS | {"fmod", "trunc_divide"}


@dataclass(frozen=True)
class Precision:
    rounded: frozenset[str] = frozenset()
    approximate: frozenset[str] = frozenset()


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_float and dtype is not DType.F32


def picks(node: Node) -> bool:
    """Whether each element of the result is, but for its sign, an element of an operand."""
    return node.op.op in _PICKING or isinstance(node.op, View | Concat | Gather)


def jumps(node: Node) -> bool:
    """Whether the smallest change in an operand can change the result by a whole step."""
    if isinstance(node.op, Cast):
        return not node.type.dtype.is_float or node.type.dtype.is_fp8
    is_test = isinstance(node.op, Pointwise) and node.op.definition.rule is Rule.TEST
    return is_test or node.op.op in _JUMPING


def _is_exact(graph: Graph, node: Node) -> bool:
    """Whether the result is exact in its type, once the operands are in theirs."""
    dtype = node.type.dtype
    if isinstance(node.op, Full | Tensor):
        return True
    return picks(node) and all(
        graph.types[arg].dtype in (dtype, DType.BOOL) or isinstance(node.op, Gather)
        if isinstance(arg, str)
        else dtype.round(arg) == arg
        for arg in node.args
    )


def choose_precision(graph: Graph, stored: Collection[str]) -> Precision:
    seen = set(stored)
    seen_in_full = set(graph.outputs)
    rounded, approximate = set(), set()
    for node in reversed(graph.nodes):
        name, narrow = node.name, _is_narrow(node.type.dtype)
        if node.type.dtype.is_fp8:
            seen.add(name)
        if jumps(node) or isinstance(node.op, Einsum) or (narrow and name in seen and picks(node)):
            seen.update(node.operands)
        if narrow and (name in seen or isinstance(node.op, Cast)) and not _is_exact(graph, node):
            rounded.add(name)
        if jumps(node) or (name in seen_in_full and name not in rounded):
            seen_in_full.update(node.operands)
        else:
            approximate.add(name)
    return Precision(frozenset(rounded), frozenset(approximate - _needs_fine_tanh(graph)))


def _needs_fine_tanh(graph: Graph) -> set[str]:
    """A fast tanh has 16 good bits: enough only after a product, where eager keeps 11 or fewer."""
    multiplied: set[str] = set()
    coarse: set[str] = set()
    for node in graph.nodes:
        follows = set(node.operands if isinstance(node.op, Pointwise | Cast | View) else ())
        if isinstance(node.op, Einsum) or follows & multiplied:
            multiplied.add(node.name)
            if _is_narrow(node.type.dtype) or follows & coarse:
                coarse.add(node.name)
    return {node.name for node in graph.nodes if node.op.op == "tanh"} - coarse
