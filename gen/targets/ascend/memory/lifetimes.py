"""When each temporary lives, and what touches it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..hardware import Pipe
from ..program.regions import touches
from ..program.statements import Declare, For, Statement, blocks, walk
from ..program.values import LocalTensor


@dataclass(eq=False)
class Lifetime:
    """From the first statement of its block that uses it to the last. Times count statements."""

    tensor: LocalTensor
    block: Sequence[Statement]
    loop: For | None  # The innermost one around the block.
    first: int = -1  # Indices into the block.
    last: int = -1
    start: int = 0
    end: int = 0
    readers: set[Pipe] = field(default_factory=set)
    writers: set[Pipe] = field(default_factory=set)


def lifetimes(body: Sequence[Statement]) -> list[Lifetime]:
    """Of the tensors that have no home yet and are used, in the order that they begin."""
    found: list[Lifetime] = []
    _scan(body, None, 0, found)
    return sorted((life for life in found if life.first >= 0), key=lambda life: life.start)


def _scan(block: Sequence[Statement], loop: For | None, time: int, found: list[Lifetime]) -> int:
    own: dict[str, Lifetime] = {}
    for index, statement in enumerate(block):
        start, time = time, time + 1
        if isinstance(statement, Declare) and statement.home is None:
            own[statement.tensor.name] = Lifetime(statement.tensor, block, loop)
        for inner in blocks(statement):
            time = _scan(inner, statement if isinstance(statement, For) else loop, time, found)
        for touch in (touch for inner in walk([statement]) for touch in touches(inner)):
            if life := own.get(touch.view.tensor.name):
                if life.first < 0:
                    life.first, life.start = index, start
                life.last, life.end = index, time - 1
                (life.writers if touch.writes else life.readers).add(touch.pipe)
    found += own.values()
    return time
