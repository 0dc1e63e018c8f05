"""Rewrites a program with each temporary declared, in its place, just before its first use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from .....ir.names import Namer
from ..hardware import BLOCK_BYTES, UNIFIED_BYTES, round_up
from ..program.statements import (
    Allocate,
    Declare,
    Free,
    Instruction,
    Program,
    Statement,
    blocks,
    walk,
    with_blocks,
)
from ..program.values import Buffer, Number, Tensor, View
from .arena import pack
from .lifetimes import Lifetime, lifetimes
from .queues import assign_queues


def place(program: Program) -> Program:
    """The caller checks `fits`: the result may still need more than a core has."""
    lives = lifetimes(program.body)
    placed = _place(program, lives, sparing=False)
    return placed if placed.fits else _place(program, lives, sparing=True)


def has_room(program: Program) -> bool:
    """Whether `place` will fit it, for a program that has only temporaries or none."""
    tensors = (s.tensor for s in walk(program.body) if isinstance(s, Declare))
    all_queued = sum(2 * round_up(tensor.nbytes, BLOCK_BYTES) for tensor in tensors)
    return (program.fits and all_queued <= UNIFIED_BYTES) or place(program).fits


def _place(program: Program, lives: Sequence[Lifetime], *, sparing: bool) -> Program:
    names = Namer(program.names)
    queues = assign_queues(lives, names, sparing=sparing)
    starts = pack([life for life in lives if life not in queues])
    nbytes = max((start + life.tensor.nbytes for life, start in starts.items()), default=0)
    arena = Buffer(names.unique("work"), round_up(nbytes, BLOCK_BYTES))
    before: dict[tuple[int, int], list[Statement]] = {}
    after: dict[tuple[int, int], list[Statement]] = {}
    for life in lives:
        opening = before.setdefault((id(life.block), life.first), [])
        if queue := queues.get(life):
            opening.append(Allocate(life.tensor, queue))
            after.setdefault((id(life.block), life.last), []).append(Free(life.tensor, queue))
        else:
            opening.append(Declare(life.tensor, arena, starts[life]))
    addresses: dict[Tensor, int] = {life.tensor: start for life, start in starts.items()}

    def rebuilt(block: Sequence[Statement]) -> Iterator[Statement]:
        for index, statement in enumerate(block):
            yield from before.get((id(block), index), ())
            is_unplaced = isinstance(statement, Declare) and statement.home is None
            if not is_unplaced and not _copies_onto_itself(statement, addresses):
                yield with_blocks(statement, [rebuilt(inner) for inner in blocks(statement)])
            yield from after.get((id(block), index), ())

    return replace(program, body=tuple(rebuilt(program.body)))


def _copies_onto_itself(statement: Statement, addresses: Mapping[Tensor, int]) -> bool:
    """Two tensors of one instruction start at the same byte only if it works in place."""
    match statement:
        case Instruction("Muls", target, (View() as source, Number(value=1))):
            address = addresses.get(target.tensor, -1)
            return source.tensor != target.tensor and addresses.get(source.tensor) == address
    return False
