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


@dataclass(frozen=True)
class Rule:
    """`take` says which partners merge: any that can, the first that can, or all or none."""

    name: str
    partners: Callable[[Area, AreaGraph], Iterable[Area]]
    take: Literal["any", "first", "all"] = "any"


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
    return area.producers


def _shared_operand(area: Area, areas: AreaGraph) -> Iterable[Area]:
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
        return _is_small(candidate.size) and _is_small(areas.dataflow.elements(read))

    if not is_small(area):
        return ()
    numbers = range(area.number + 1, area.number + 256)
    following = (areas.live[number] for number in numbers if number in areas.live)
    return (a for a in islice(following, _LOOKAHEAD) if a not in area.consumers and is_small(a))


# Safe on any back end: pointwise work, and one reduction with the work around it.
CLASSIC_RULES = (
    Rule("reshape", _reshape, take="first"),
    Rule("pointwise chain", _chain(_pointwise_fan_in)),
    Rule("pointwise fan-in", _pointwise_fan_in),
    Rule("reduce prologue chain", _chain(_reduce_prologue)),
    Rule("reduce prologue fan-in", _reduce_prologue),
    Rule("sink chain", _sink_chain),
    Rule("sink fan-out", _sink_fan_out, take="all"),
    Rule("reduce epilogue", _reduce_epilogue),
    Rule("slice", _slice),
)

# These rely on a judge to refuse what cannot be scheduled, or would be slower.
RULES = (
    *CLASSIC_RULES,
    Rule("any producer", _any_producer),
    Rule("shared operand", _shared_operand, take="first"),
    Rule("side by side", _side_by_side, take="first"),
)
