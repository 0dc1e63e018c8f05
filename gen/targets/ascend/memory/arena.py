"""Packs tensors into one buffer, where those that never live at once share bytes."""

from collections.abc import Sequence

from ..hardware import BLOCK_BYTES, round_up
from ..program.instructions import Span, spanned_views
from ..program.regions import touches
from ..program.statements import Instruction, Repeats, Statement, walk
from ..program.values import LocalTensor
from .lifetimes import Lifetime


def pack(lives: Sequence[Lifetime]) -> dict[Lifetime, int]:
    """The byte at which each starts. The largest are placed first, each as low as it fits."""
    placed: list[tuple[int, int, list[Lifetime]]] = []
    starts: dict[Lifetime, int] = {}
    for chain in sorted(_chains(lives), key=lambda chain: -chain[0].tensor.nbytes):
        nbytes, start = round_up(chain[0].tensor.nbytes, BLOCK_BYTES), 0
        for low, high, other in placed:
            is_alive = other[0].start <= chain[-1].end and chain[0].start <= other[-1].end
            if is_alive and low < start + nbytes:
                start = max(start, high)
        placed.append((start, start + nbytes, chain))
        placed.sort(key=lambda entry: entry[0])
        starts |= dict.fromkeys(chain, start)
    return starts


def _chains(lives: Sequence[Lifetime]) -> list[list[Lifetime]]:
    """Tensors that take turns in the same bytes, each computed in place from the one before."""
    chains: list[list[Lifetime]] = []
    living: list[list[Lifetime]] = []
    for life in lives:
        living = [chain for chain in living if chain[-1].end >= life.start]
        chain = next((chain for chain in living if _can_replace(chain[-1], life)), None)
        if chain:
            chain.append(life)
        else:
            chains.append([life])
            living.append(chains[-1])
    return chains


def _can_replace(old: Lifetime, new: Lifetime) -> bool:
    if old.block is not new.block or not old.first < new.first <= old.last <= new.last:
        return False
    if (old.tensor.element.size, old.tensor.length) != (new.tensor.element.size, new.tensor.length):
        return False
    shared = walk(new.block[new.first : old.last + 1])
    return all(_is_safe_in_place(statement, old.tensor, new.tensor) for statement in shared)


def _is_safe_in_place(statement: Statement, old: LocalTensor, new: LocalTensor) -> bool:
    """Whether it leaves both alone, or writes each lane of `new` from that same lane of `old`."""
    if not any(touch.view.tensor in (old, new) for touch in touches(statement)):
        return True
    if not isinstance(statement, Instruction):
        return False
    shape, places = statement.shape, []
    for position, (view, span) in enumerate(spanned_views(statement)):
        if view.tensor != (old if position else new):
            if view.tensor in (old, new) or not position:
                return False
            continue
        if span not in (Span.LANES, Span.LANES_OR_SCALAR) or statement.name == "Gather":
            return False
        strides = None
        if isinstance(shape, Repeats):
            strides = shape.block_strides[position], shape.repeat_strides[position]
        places.append((view.offset, view.element.size, strides))
    return len(places) > 1 and len(set(places)) == 1
