"""Gives each group of tied descriptors its encoding, and says why."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .....ir.layouts import NvmmaShared
from ..program import Function, Region, Value
from ..spelling import spell_shape
from .encodings import (
    SWIZZLE_ROWS,
    Shape,
    bits_of,
    fallback_encoding,
    rows_and_bytes,
    split_at_rank,
)
from .facts import Descriptor, Group, Use, find_families, merged


@dataclass(frozen=True)
class Choice:
    encoding: NvmmaShared
    reason: str


@dataclass(frozen=True)
class Finding:
    function: str
    descriptor: str
    message: str

    def __str__(self) -> str:
        return f"{self.function}, descriptor {self.descriptor}: {self.message}"


@dataclass(frozen=True)
class Encodings(Mapping[str, Mapping[str, Choice]]):
    """Each descriptor's choice, by its function's name and then its own."""

    choices: Mapping[str, Mapping[str, Choice]]
    functions: tuple[Function, ...]  # The program, with the encodings in its types.
    conflicts: tuple[Finding, ...]  # Wishes that lost. Each may cost a copy through registers.
    diagnostics: tuple[Finding, ...]  # Wishes that won, but do not suit the tile.

    def __getitem__(self, function: str) -> Mapping[str, Choice]:
        return self.choices[function]

    def __iter__(self) -> Iterator[str]:
        return iter(self.choices)

    def __len__(self) -> int:
        return len(self.choices)


def choose_encodings(functions: Iterable[Function], *, across_calls: bool = False) -> Encodings:
    """With `across_calls`, wishes pass through calls, where Triton would take the fallback."""
    program = tuple(functions)
    choices: dict[str, dict[str, Choice]] = {function.name: {} for function in program}
    conflicts: list[Finding] = []
    diagnostics: list[Finding] = []
    for family in find_families(program, across_calls):
        # Groups that agree stay apart: joining one wish made at two ranks would be a clash.
        decisions = [_Decision(group) for group in family]
        if len({decision.encoding for decision in decisions}) > 1:
            decisions = [_Decision(merged(family))]
        for decision in decisions:
            for member, choice in decision.choices():
                choices[member.function][member.name] = choice
            conflicts += decision.conflicts()
            diagnostics += decision.diagnostics()
    encoded = tuple(replace(f, body=_encoded(f.body, choices[f.name])) for f in program)
    return Encodings(choices, encoded, tuple(conflicts), tuple(diagnostics))


class _Decision:
    """The join of one group's facts, and the encoding that follows."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._bits = bits_of(group.element)
        self._wishes: dict[NvmmaShared, Use] = {}  # With the first use to make each.
        for use in group.uses:
            if use.wish:
                self._wishes.setdefault(use.wish, use)
        self._forces = {force.descriptor: force for force in reversed(group.forces)}
        self._forced = bool(group.forces) or len(self._wishes) > 1

        uses = [] if self._forced else group.uses
        self._shape: Shape = tuple(map(min, zip(*(u.shape for u in uses), strict=True)))
        splits = {use.cta_split for use in uses}
        self._splits_differ = len(splits) > 1
        if self._wishes and not self._forced:
            (wish,), rank = self._wishes, len(group.block)
            self.encoding = replace(wish, rank=rank, cta_split=split_at_rank(wish.cta_split, rank))
        else:
            split = splits.pop() if len(splits) == 1 else ()
            self.encoding = fallback_encoding(self._shape or group.block, self._bits, split)

    def choices(self) -> Iterator[tuple[Descriptor, Choice]]:
        swizzle = _swizzle(self.encoding)
        for member in self._group.members:
            yield member, Choice(self.encoding, f"It has {swizzle}, {self._why(member)}.")

    def conflicts(self) -> Iterator[Finding]:
        for use in self._group.uses:
            if not use.wish:
                continue
            if len(set(use.buffers)) > 1:
                buffers = _buffers(list(dict.fromkeys(use.buffers)))
                yield Finding(
                    *use.descriptor,
                    f"{use.verb} {use.tensor.name} goes into buffers with {buffers}; the last in "
                    f"the program, with {_swizzle(use.wish)}, gives its wish",
                )
            rank = use.wish.rank
            split = split_at_rank(self.encoding.cta_split, rank)
            if use.wish != replace(self.encoding, rank=rank, cta_split=split):
                yield Finding(
                    *use.descriptor,
                    f"{use.verb} {use.tensor.name} wishes for {_swizzle(use.wish)}, but gets "
                    f"{_swizzle(self.encoding)}, {self._why(use.descriptor)}",
                )

    def diagnostics(self) -> Iterator[Finding]:
        if self._forced or not self._wishes:
            return
        ((wish, use),) = self._wishes.items()
        # Every use must suit the encoding, not just the one that wished for it.
        rows, row_bytes = rows_and_bytes(self._shape, self._bits, wish.cta_split)
        faults = []
        if wish.element_bits != self._bits:
            faults.append(f"is for {wish.element_bits}-bit elements, not {self._group.element}")
        if wish.swizzle_bytes > row_bytes:
            faults.append(f"is wider than a row of {row_bytes} bytes")
        if wish.swizzle_bytes and rows < SWIZZLE_ROWS:
            faults.append(f"needs {SWIZZLE_ROWS} rows, but a copy moves only {rows}")
        for fault in faults:
            yield Finding(
                *use.descriptor,
                f"{use.verb} {use.tensor.name} wishes for {_swizzle(wish)}, which {fault}",
            )

    def _why(self, member: Descriptor) -> str:
        group = self._group
        block = f"the fallback for its {spell_shape(group.block)} {group.element} block"
        if group.forces:
            force = self._forces.get(member, group.forces[0])
            if force.descriptor == member:
                return f"{block}, because it is {force.cause}"
            other = _name(force.descriptor, member)
            return f"{block}, because it is tied to {other}, which is {force.cause}"
        if self._forced:
            owners = dict.fromkeys(_name(use.descriptor, member) for use in self._wishes.values())
            buffers = _buffers(list(self._wishes))
            return f"{block}, because loads of {' and '.join(owners)} clash, wishing for {buffers}"
        if self._wishes:
            (use,) = self._wishes.values()
            owner = f"is tied to {_name(use.descriptor, member)}, whose {use.verb}"
            subject = f"its {use.verb}" if use.descriptor == member else f"it {owner}"
            return f"because {subject} goes straight into a buffer with that encoding"
        if not group.uses:
            return f"{block}, because nothing is copied through it"
        tile = f"{spell_shape(self._shape)} {group.element}"
        splits = ", unsplit since its copies' CTA splits differ" if self._splits_differ else ""
        return (
            f"the fallback for the smallest tile copied ({tile}{splits}), "
            "because no load goes straight into an untransposed nvmma_shared buffer"
        )


def _name(descriptor: Descriptor, seen_from: Descriptor) -> str:
    local = descriptor.function == seen_from.function
    return descriptor.name if local else f"{descriptor.name} in {descriptor.function}"


def _swizzle(encoding: NvmmaShared) -> str:
    width, split = encoding.swizzle_bytes, spell_shape(encoding.cta_split)
    text = f"a {width}-byte swizzle" if width else "no swizzle"
    return f"{text} over {split} CTAs" if split else text


def _buffers(encodings: Sequence[NvmmaShared]) -> str:
    """Distinct encodings, in enough detail to tell them apart."""
    texts = [_swizzle(encoding) for encoding in encodings]
    if len(set(texts)) < len(texts):
        texts = [f"{_swizzle(e)} (rank {e.rank}, {e.element_bits} bits)" for e in encodings]
    return " and ".join(texts)


def _encoded(region: Region, choices: Mapping[str, Choice]) -> Region:
    def retype(values: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple(
            Value(value.name, replace(value.type, layout=choices[value.name].encoding))
            if value.name in choices
            else value
            for value in values
        )

    ops = tuple(
        replace(
            op,
            results=retype(op.results),
            operands=retype(op.operands),
            regions=tuple(_encoded(inner, choices) for inner in op.regions),
        )
        for op in region.ops
    )
    return Region(retype(region.arguments), ops, retype(region.yields))
