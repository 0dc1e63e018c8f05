"""Reads what a program says about its descriptors: uses, forces, and ties between values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .....ir.errors import ArgumentError
from .....ir.layouts import Blocked, NvmmaShared
from ..program import Function, Kind, Op, Value, walk
from .encodings import Shape, at_rank, split_at_rank

_READS = ("tt.descriptor_load", "tt.descriptor_gather")
_WRITES = ("tt.descriptor_store", "tt.descriptor_reduce", "tt.descriptor_scatter")


class Descriptor(NamedTuple):
    function: str
    name: str


@dataclass(frozen=True)
class Use:
    """A load, gather, store, reducing store or scatter."""

    descriptor: Descriptor
    verb: str
    tensor: Value
    shape: Shape  # At the descriptor's rank.
    buffers: tuple[NvmmaShared, ...]  # Those that the copy engine could fill, in program order.

    @property
    def wish(self) -> NvmmaShared | None:
        """The last buffer wins, as it does when Triton has parsed the program from text."""
        return self.buffers[-1] if self.buffers else None

    @property
    def cta_split(self) -> Shape:
        layout = self.wish or self.tensor.type.layout
        split = layout.cta_split if isinstance(layout, Blocked | NvmmaShared) else ()
        return split_at_rank(split, len(self.tensor.type.shape))


@dataclass(frozen=True)
class Force:
    descriptor: Descriptor
    cause: str  # Completes "it is ...".


@dataclass
class Group:
    """Descriptors that are tied together, and all that is known of them."""

    block: Shape
    element: str
    members: list[Descriptor] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    forces: list[Force] = field(default_factory=list)


def find_families(functions: Sequence[Function], across_calls: bool) -> list[list[Group]]:
    """A family is the groups that must have one type, through ties that Triton's pass misses."""
    by_name = {function.name: function for function in functions}
    if len(by_name) < len(functions):
        names = [function.name for function in functions]
        raise ArgumentError(f"two functions are named {max(names, key=names.count)}")
    values = {
        Descriptor(function.name, value.name): value
        for function in functions
        for value in defined_values(function)
        if value.type.kind is Kind.DESCRIPTOR
    }
    ops = [(function, op) for function in functions for op in walk(function.body)]
    ties = _Ties(values)
    for function, op in ops:
        for slot in _slots(op):
            ties.tie([(function, value) for value in slot], op)

    groups: dict[Descriptor, Group] = {}
    for descriptor, value in values.items():
        empty = Group(value.type.shape, value.type.element)
        groups.setdefault(ties.root(descriptor), empty).members.append(descriptor)
    for function in functions:
        for use in _uses(function):
            groups[ties.root(use.descriptor)].uses.append(use)
    for force in _forces(by_name, across_calls):
        groups[ties.root(force.descriptor)].forces.append(force)

    for function, op in ops:
        for missed in _slots_that_triton_misses(function, op, by_name):
            ties.tie(missed, op)
    families: dict[Descriptor, list[Group]] = defaultdict(list)
    for descriptor, group in groups.items():
        families[ties.root(descriptor)].append(group)
    return list(families.values())


def merged(family: Sequence[Group]) -> Group:
    whole = Group(family[0].block, family[0].element)
    for group in family:
        whole.members += group.members
        whole.uses += group.uses
        whole.forces += group.forces
    return whole


def defined_values(function: Function) -> Iterator[Value]:
    yield from function.body.arguments
    for op in walk(function.body):
        yield from op.results
        for region in op.regions:
            yield from region.arguments


class _Ties:
    """Union-find. Joining facts is associative, so a group's join is the fixed point."""

    def __init__(self, values: Mapping[Descriptor, Value]) -> None:
        self._parents = {descriptor: descriptor for descriptor in values}

    def root(self, descriptor: Descriptor) -> Descriptor:
        parents = self._parents
        if descriptor not in parents:
            raise ArgumentError(f"{descriptor.function}: no descriptor is named {descriptor.name}")
        while parents[descriptor] != descriptor:
            parents[descriptor] = parents[parents[descriptor]]
            descriptor = parents[descriptor]
        return descriptor

    def tie(self, slot: Sequence[tuple[Function, Value]], op: Op) -> None:
        if all(value.type.kind is not Kind.DESCRIPTOR for _, value in slot):
            return
        if len({(v.type.kind, v.type.shape, v.type.element) for _, v in slot}) > 1:
            names = ", ".join(value.name for _, value in slot)
            raise ArgumentError(f"{slot[0][0].name}: {op.name} needs one type for {names}")
        first, *rest = (self.root(Descriptor(f.name, value.name)) for f, value in slot)
        for root in rest:
            self._parents[root] = first


def _slots(op: Op) -> list[tuple[Value, ...]]:
    """The sets of values that `op` needs to be of one type."""
    match op.name, op.regions:
        case "scf.for", (body,):
            return [*zip(op.operands[3:], body.arguments[1:], body.yields, op.results, strict=True)]
        case "scf.if", branches:
            return [*zip(*(branch.yields for branch in branches), op.results, strict=True)]
        case "scf.while", (condition, body):
            # The two regions need not take the same values, or as many.
            return [
                *zip(op.operands, condition.arguments, strict=True),
                *zip(condition.yields[1:], body.arguments, op.results, strict=True),
            ]
    return []


def _slots_that_triton_misses(
    function: Function, op: Op, functions: Mapping[str, Function]
) -> Iterator[list[tuple[Function, Value]]]:
    if op.name == "arith.select":
        yield [(function, value) for value in op.operands[1:] + op.results]
    elif op.name == "scf.while":
        for initial, yielded in zip(op.operands, op.regions[1].yields, strict=True):
            yield [(function, initial), (function, yielded)]
    elif op.name == "tt.call":
        callee = _callee(function, op, functions)
        inner = callee.body.arguments + callee.body.yields
        for ours, theirs in zip(op.operands + op.results, inner, strict=True):
            yield [(function, ours), (callee, theirs)]


def _callee(caller: Function, call: Op, functions: Mapping[str, Function]) -> Function:
    name = str(call.attributes["callee"])
    if name not in functions:
        raise ArgumentError(f"{caller.name} calls {name}, which is not among the functions given")
    body = functions[name].body
    if (len(call.operands), len(call.results)) != (len(body.arguments), len(body.yields)):
        raise ArgumentError(f"{caller.name}: the call of {name} does not match its signature")
    return functions[name]


def _uses(function: Function) -> Iterator[Use]:
    buffers: dict[str, list[NvmmaShared]] = defaultdict(list)
    for op in walk(function.body):
        if op.name in ("ttg.local_alloc", "ttg.local_store") and op.operands:
            encoding = (op.operands + op.results)[1].type.layout
            if isinstance(encoding, NvmmaShared) and not encoding.transposed:
                buffers[op.operands[0].name].append(encoding)
    for op in walk(function.body):
        if op.name in _READS + _WRITES:
            descriptor, reads = op.operands[0], op.name in _READS
            tensor = op.results[0] if reads else op.operands[-1]
            yield Use(
                Descriptor(function.name, descriptor.name),
                op.name.removeprefix("tt.descriptor_"),
                tensor,
                at_rank(tensor.type.shape, len(descriptor.type.shape)),
                tuple(buffers[tensor.name]) if reads else (),
            )


def _forces(functions: Mapping[str, Function], across_calls: bool) -> Iterator[Force]:
    ops = [(function, op) for function in functions.values() for op in walk(function.body)]
    called = {op.attributes["callee"] for _, op in ops if op.name == "tt.call"}
    causes: list[tuple[Function, Sequence[Value], str]] = []
    for function, op in ops:
        if op.name == "ttng.reinterpret_tensor_descriptor":
            causes.append((function, op.results, "reinterpreted from a raw descriptor"))
        elif op.name == "tt.call" and not across_calls:
            callee = _callee(function, op, functions)
            causes.append((function, op.results, f"returned by a call of {callee.name}"))
            if not callee.public:  # A kernel's arguments keep their wishes; the tie is enough.
                causes.append((function, op.operands, f"passed to {callee.name}"))
    for name, function in functions.items():
        if across_calls and name in called and not function.public:
            continue  # Every caller is in view, so the signature is free to change.
        causes.append((function, function.body.yields, f"returned from {name}"))
        if not function.public:
            causes.append((function, function.body.arguments, "an argument of a private function"))
    for function, values, cause in causes:
        for value in values:
            if value.type.kind is Kind.DESCRIPTOR:
                yield Force(Descriptor(function.name, value.name), cause)
