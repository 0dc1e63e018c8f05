"""The graph as the partitioner sees it: ops that have an owner, and ops that every user copies."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from enum import IntEnum

from ...ir.dtypes import DType
from ...ir.expr import Expr
from ...ir.graph import Graph, Node
from ...ir.ops.base import Op
from ...ir.ops.contractions import Einsum
from ...ir.ops.pointwise import Cast, Pointwise
from ...ir.ops.reductions import Reduce
from ...ir.ops.sources import Full, Source, Tensor
from ...ir.ops.views import BroadcastTo, Reshape, Transpose, View
from ..schedule.nest import estimate_size

_LONGEST_COPIED_CHAIN = 16


class OpClass(IntEnum):
    RESHAPE = 1
    ELEMWISE = 2
    BROADCAST = 3
    REDUCE = 4
    OPAQUE = 5


def op_class(node: Node) -> OpClass:
    match node.op:
        case Reshape():
            return OpClass.RESHAPE
        case Pointwise() | Cast():
            return OpClass.ELEMWISE
        case BroadcastTo() | Full():
            return OpClass.BROADCAST
        case Reduce():
            return OpClass.REDUCE
    return OpClass.OPAQUE


def _is_cheap(node: Node) -> bool:
    """A comparison, a choice, or a sum of integers."""
    is_sum = node.op.op in ("add", "sub", "abs") and node.type.dtype.is_integer
    is_test = isinstance(node.op, Pointwise) and node.type.dtype is DType.BOOL
    return is_sum or is_test or node.op.op == "where"


def products_in_a_row(nodes: Iterable[Node]) -> int:
    """The most matrix products on any path through these ops."""
    depth: dict[str, int] = {}
    for node in nodes:
        before = max((depth.get(name, 0) for name in node.operands), default=0)
        depth[node.name] = before + isinstance(node.op, Einsum)
    return max(depth.values(), default=0)


class Dataflow:
    """With `copy_views`, what costs nothing to repeat belongs to no area.

    That is views, widening casts, ops with no operand, and masks that follow from positions alone.
    Edges run straight through them.
    """

    def __init__(
        self, graph: Graph, *, copy_views: bool, typical: Mapping[str, int] | None = None
    ) -> None:
        self.graph = graph
        self._typical = typical or {}
        self.outputs = frozenset(graph.outputs)
        self.position = {node.name: position for position, node in enumerate(graph.nodes)}
        self._elements: dict[tuple[Expr, ...], Expr] = {}
        self._kinds: dict[Hashable, int] = {}
        self._kind_of: tuple[dict[str, int], dict[str, int]] = {}, {}
        self.copied: set[str] = set()
        self.owned: list[Node] = []
        self.sources: dict[str, list[str]] = {}  # The owned ops and inputs that an owned op reads.
        self.readers: dict[str, list[str]] = {name: [] for name in graph.types}
        self.siblings: dict[str, list[str]] = {}  # The next reader of each of an op's sources.
        roots: dict[str, tuple[str | None, int]] = {}
        for node in graph.nodes:
            if isinstance(node.op, Tensor):
                continue  # It lives in memory, as an input does.
            found = [roots.get(name, (name, 0)) for name in node.operands]
            root, depth = max(found, key=lambda pair: pair[1], default=(None, 0))
            if (
                copy_views
                and node.name not in self.outputs
                and depth < _LONGEST_COPIED_CHAIN
                and (self._is_free(node) or (_is_cheap(node) and not any(r for r, _ in found)))
            ):
                self.copied.add(node.name)
                roots[node.name] = root, depth + 1
                continue
            self.owned.append(node)
            self.sources[node.name] = list(dict.fromkeys(r for r, _ in found if r is not None))
            for source in self.sources[node.name]:
                if readers := self.readers[source]:
                    self.siblings.setdefault(readers[-1], []).append(node.name)
                self.readers[source].append(node.name)

    def _is_free(self, node: Node) -> bool:
        if isinstance(node.op, Cast):
            before = self.graph.types[str(node.args[0])].dtype
            return node.type.dtype.itemsize > before.itemsize
        return isinstance(node.op, View | Source) and not self._gathers_rows(node)

    def _gathers_rows(self, node: Node) -> bool:
        """Whether it makes rows of transposed pieces, as after attention. Their maker should."""
        made = self.graph.node.get(str(node.args[0])) if isinstance(node.op, Reshape) else None
        if made is None or not isinstance(made.op, Transpose) or not node.type.rank:
            return False
        keeps_runs = made.op.order(made.type.rank)[-1] == made.type.rank - 1
        merges = node.type.rank < made.type.rank and node.type.shape[-1] != made.type.shape[-1]
        return keeps_runs and merges and made.args[0] in self.graph.node

    def elements(self, name: str) -> Expr:
        """A value's element count, which is slow to multiply out and so is kept for each shape."""
        declared = self.graph.types[name]
        known = self._elements.get(declared.shape)
        return known or self._elements.setdefault(declared.shape, declared.numel)

    def estimate(self, size: Expr) -> int:
        return estimate_size(size, self._typical)

    def kind(self, name: str, op: Op | None = None) -> int:
        """A number for the value's type, and its op if given. Those are slow to compare."""
        known = self._kind_of[op is None]
        if name not in known:
            known[name] = self._kinds.setdefault((op, self.graph.types[name]), len(self._kinds))
        return known[name]

    def exports(self, members: Collection[str]) -> list[str]:
        """The members that are returned, or read by an op outside."""
        return [
            name
            for name in sorted(members, key=self.position.__getitem__)
            if name in self.outputs or any(reader not in members for reader in self.readers[name])
        ]

    def with_copies(self, members: Iterable[str]) -> list[Node]:
        """The members and the copied ops that they need, in the graph's order."""
        node_of, found = self.graph.node, set(members)
        pending = list(found) if self.copied else []
        while pending:
            for operand in node_of[pending.pop()].args:
                if isinstance(operand, str) and operand in self.copied and operand not in found:
                    found.add(operand)
                    pending.append(operand)
        return [node_of[name] for name in sorted(found, key=self.position.__getitem__)]
