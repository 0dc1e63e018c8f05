"""The fusion rules, in the order that they are tried. Each proposes partners for an area.

A rule only proposes: the driver checks every merge for cycles and size, and asks the judge.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from ...ir.expr import Expr
from .areas import Area, AreaGraph, Edge
from .dataflow import OpClass

# Work on fewer elements than this takes about as long as launching it.
_SMALL_ELEMENTS = 1 << 21
_LOOKAHEAD = 8
_MOST_EXPORTS = 5
_LONGEST_PATH = 16


@dataclass(frozen=True)
class Rule:
    """`take` says which partners merge: any that can, the first that can, or all or none.

    With `path` they are all or none too, and lead on from the area with nothing else between them.
    """

    name: str
    partners: Callable[[Area, AreaGraph], Iterable[Area]]
    take: Literal["any", "first", "all", "path"] = "any"
    is_judged: bool = False  # Never applied boldly, since it often loses.
    from_last: bool = False  # It visits the last area first.


def _only(areas: dict[Area, Edge]) -> Area | None:
    return next(iter(areas)) if len(areas) == 1 else None


def _chain(rule: Callable[[Area, AreaGraph], Iterable[Area]]) -> Callable[..., Iterable[Area]]:
    """A forward rule, limited to an only producer that has no other consumer."""

    def partners(area: Area, areas: AreaGraph) -> Iterable[Area]:
        producer = _only(area.producers)
        return rule(area, areas) if producer and len(producer.consumers) == 1 else ()

    return partners


def _reshape(area: Area, areas: AreaGraph) -> Iterable[Area]:
    if area.op_class is not OpClass.RESHAPE:
        return ()
    light = [a for a in (*area.consumers, *area.producers) if a.op_class <= OpClass.BROADCAST]
    return sorted(light, key=lambda a: (a.op_class, a in area.producers, a.number))


def _pointwise_fan_in(area: Area, areas: AreaGraph) -> Iterable[Area]:
    if not area.is_pointwise:
        return ()
    return [
        producer
        for producer, edge in area.producers.items()
        if producer.op_class <= OpClass.BROADCAST
        and (
            (edge is Edge.INJECTIVE and producer.size == area.size)
            or (producer.lead.op.op == "full" and producer.size == 1)
        )
    ]


def _reduce_prologue(area: Area, areas: AreaGraph) -> Iterable[Area]:
    if area.op_class is not OpClass.REDUCE:
        return ()
    return [
        producer
        for producer, edge in area.producers.items()
        if producer.op_class <= OpClass.BROADCAST
        and len(producer) <= 20
        and (edge is Edge.INJECTIVE or (len(producer.consumers) == 1 and not producer.is_output))
    ]


def _sink_fan_out(area: Area, areas: AreaGraph) -> Iterable[Area]:
    if not area.is_pointwise or area.is_output or len(area) > 6 or not area.consumers:
        return ()
    size = next(iter(area.consumers)).size
    plain = area.op_class is OpClass.ELEMWISE
    accepted = all(
        consumer.size == size
        and (
            consumer.op_class < OpClass.REDUCE
            or (consumer.op_class is OpClass.REDUCE and plain and edge is Edge.INJECTIVE)
        )
        for consumer, edge in area.consumers.items()
    )
    return area.consumers if accepted else ()


def _sink_chain(area: Area, areas: AreaGraph) -> Iterable[Area]:
    consumer = _only(area.consumers)
    return _sink_fan_out(area, areas) if consumer and len(consumer.producers) == 1 else ()


def _reduce_epilogue(area: Area, areas: AreaGraph) -> Iterable[Area]:
    consumer = _only(area.consumers) if area.op_class is OpClass.REDUCE else None
    if consumer is None or consumer.op_class > OpClass.BROADCAST or len(consumer) > 10:
        return ()
    if consumer.op_class is OpClass.RESHAPE and len(consumer) == 1 and not consumer.consumers:
        return ()
    return [consumer] if len(areas.dataflow.exports(set(consumer.members))) <= 3 else ()


def _slice(area: Area, areas: AreaGraph) -> Iterable[Area]:
    if area.lead.op.op != "slice":
        return ()
    consumers = area.consumers.items()
    return [c for c, edge in consumers if c.op_class <= OpClass.ELEMWISE and edge is Edge.INJECTIVE]


def _any_producer(area: Area, areas: AreaGraph) -> Iterable[Area]:
    return () if area.products else [p for p in area.producers if not p.products]


def _matmul_epilogue(area: Area, areas: AreaGraph) -> Iterable[Area]:
    if not area.products:
        return ()
    light = (c for c in area.consumers if c.op_class <= OpClass.BROADCAST and c.size == area.size)
    return [c for c in light if len(areas.dataflow.exports(set(c.members))) <= _MOST_EXPORTS]


def _product_chain(area: Area, areas: AreaGraph) -> Iterable[Area]:
    """All that lies between a product and the only one that it leads to."""
    if not area.products:
        return ()
    reached = dict.fromkeys(area.consumers)
    pending = [consumer for consumer in reached if not consumer.products]
    while pending and len(reached) <= _LONGEST_PATH:
        fresh = [consumer for consumer in pending.pop().consumers if consumer not in reached]
        reached |= dict.fromkeys(fresh)
        pending += (consumer for consumer in fresh if not consumer.products)
    ends = [consumer for consumer in reached if consumer.products]
    if pending or len(ends) != 1:
        return ()
    path = [consumer for consumer in reached if consumer.rank < ends[0].rank]
    # Only an intermediate that is reduced, or is larger than an operand, is worth keeping on chip.
    estimate = areas.dataflow.estimate
    smallest = min(estimate(areas.dataflow.elements(name)) for name in area.lead.operands)
    is_large = estimate(area.size) > max(smallest, estimate(ends[0].size))
    return [*path, *ends] if is_large or any(a.op_class is OpClass.REDUCE for a in path) else ()


def _product_before(area: Area, areas: AreaGraph) -> Iterable[Area]:
    return [p for p in area.producers if p.products and (p.size == area.size or not area.products)]


def _product_prologue(area: Area, areas: AreaGraph) -> Iterable[Area]:
    return [p for p in area.producers if area.products and not p.products and len(p.consumers) == 1]


def _sibling_products(area: Area, areas: AreaGraph) -> Iterable[Area]:
    siblings = _siblings(area, areas) if area.products else ()
    return (other for other in siblings if other.products and other.size == area.size)


def _shared_operand(area: Area, areas: AreaGraph) -> Iterable[Area]:
    return () if area.products else (a for a in _siblings(area, areas) if not a.products)


def _siblings(area: Area, areas: AreaGraph) -> Iterable[Area]:
    return (
        areas.owner[reader]
        for member in reversed(area.members)
        for reader in areas.dataflow.siblings.get(member, ())
        if reader in areas.owner
    )


def _is_small(size: Expr) -> bool:
    return size.constant is not None and size.constant <= _SMALL_ELEMENTS


def _side_by_side(area: Area, areas: AreaGraph) -> Iterable[Area]:
    def is_small(candidate: Area) -> bool:
        read = next(candidate.lead.operands, candidate.lead.name)
        sizes = (candidate.size, areas.dataflow.elements(read))
        return not candidate.products and all(map(_is_small, sizes))

    if not is_small(area):
        return ()
    numbers = range(area.number + 1, area.number + 256)
    following = (areas.live[number] for number in numbers if number in areas.live)
    return (a for a in islice(following, _LOOKAHEAD) if a not in area.consumers and is_small(a))


EPILOGUE = Rule("matmul epilogue", _matmul_epilogue)
_PROLOGUE_CHAIN = Rule("reduce prologue chain", _chain(_reduce_prologue))

# Safe on any back end: pointwise work, and one reduction with the work around it.
CLASSIC_RULES = (
    Rule("reshape", _reshape, take="first"),
    Rule("pointwise chain", _chain(_pointwise_fan_in)),
    Rule("pointwise fan-in", _pointwise_fan_in),
    EPILOGUE,
    _PROLOGUE_CHAIN,
    Rule("reduce prologue fan-in", _reduce_prologue),
    Rule("sink chain", _sink_chain),
    Rule("sink fan-out", _sink_fan_out, take="all"),
    Rule("reduce epilogue", _reduce_epilogue),
    Rule("slice", _slice),
)

# These rely on a judge to refuse what cannot be scheduled, or would be slower.
RULES = (
    _PROLOGUE_CHAIN,  # First, or a product would store the squares that a norm then sums.
    *(rule for rule in CLASSIC_RULES if rule is not _PROLOGUE_CHAIN),
    Rule("product chain", _product_chain, take="path", is_judged=True, from_last=True),
    Rule("any producer", _any_producer),
    Rule("shared operand", _shared_operand, take="first"),
    # Results come first: they save more, and a prologue can leave no room for them.
    Rule("product neighbour", _product_before, take="first", is_judged=True),
    Rule("product neighbour", _product_prologue, take="first", is_judged=True),
    Rule("sibling products", _sibling_products, take="first", is_judged=True),
    Rule("side by side", _side_by_side, take="first"),
)
