"""Lowers a kernel to the linalg form: a structured op for each stage, inside any tile loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ....ir import kernel
from ....ir.dtypes import Scalar
from ....ir.kernel import Kernel, Loop, Op, Section, Tile, identity, operands
from ....ir.names import Namer
from .arithmetic import constant
from .payload import Payload
from .program import Alloc, Dealloc, Function, Generic, If, Output, Statement, Value, commented
from .shapes import memref_of
from .space import Space
from .stages import Stage, Storage


def to_generics(source: Kernel) -> Function:
    names = Namer()
    body = (s for section in source.sections for s in _SectionLowering(section, names).lower())
    return Function(source.name, tuple(map(memref_of, source.buffers)), source.sizes, tuple(body))


class _SectionLowering:
    def __init__(self, section: Section, names: Namer) -> None:
        self._section = section
        self._storage = Storage(section)
        self._space = Space(section, self._storage, names)

    def lower(self) -> list[Statement]:
        space = self._space
        body = list(self._block(self._section.body))
        for axis in reversed(self._section.grid):
            if axis.name in space.open:
                body = [space.tile_loop(axis.name, body)]
        frees = [Dealloc(made.memref) for made in space.setup if isinstance(made, Alloc)]
        return [*space.setup, *body, *frees]

    def _block(self, body: Sequence[Op]) -> Iterator[Statement]:
        for stage in self._storage.stages(body):
            yield from self._loop(stage) if isinstance(stage, Loop) else self._stage(stage)

    def _stage(self, stage: Stage) -> Iterator[Statement]:
        sources = ", ".join(dict.fromkeys(op.source for op in stage.roots))
        payload = Payload(self._storage, self._space, sources)
        fills: list[Statement] = []
        kept = [op.result for op in stage.roots if not isinstance(op, kernel.Store | kernel.Reduce)]
        wanted = [tile for op in stage.roots for tile in operands(op)]
        payload.compute([*wanted, *kept], fresh=(tile.name for tile in kept))
        for op in stage.roots:
            if isinstance(op, kernel.Store):
                payload.store(op)
            elif isinstance(op, kernel.Reduce):
                fills.append(self._fill(op.result, identity(op.combiner, op.result.dtype)))
                payload.reduce(op)
            else:
                payload.write(op.result, op.result)
        iterators = (self._space.iterator(a, reduces=a in stage.reduced) for a in stage.axes)
        generic = payload.finish(iterators)
        if fills:
            combiners = (op.combiner for op in stage.roots if isinstance(op, kernel.Reduce))
            over = (axis for axis in stage.axes if axis in stage.reduced)
            heading = f"{sources}: {', '.join(dict.fromkeys(combiners))} over {', '.join(over)}"
            yield from commented(heading, fills)
            generic = replace(generic, comment="")
        first = tuple(-self._space.start(a) for a in stage.first_of if a in self._space.open)
        yield If(first, (generic,)) if first else generic

    def _fill(self, tile: Tile, value: Scalar) -> Generic:
        place = self._space.of_tile(tile)
        element = place.memref.element
        output = Output(place, Value(f"{tile.name}.out", element), constant(value, element))
        iterators = tuple(map(self._space.iterator, tile.axes))
        return Generic(iterators, (), (output,), (), "linalg.fill")

    def _loop(self, loop: Loop) -> Iterator[Statement]:
        home, space = self._storage.home, self._space
        own = [c for c in loop.carries if home.get(c.initial.name) != home[c.inside.name]]
        starts = [self._initialise(carry) for carry in own]
        space.open.add(loop.axis)
        body = list(self._block(loop.body))
        changed = [c for c in loop.carries if home.get(c.next.name) != home[c.inside.name]]
        # Carries change in place, and one with more axes may still read one with fewer.
        for axes in sorted(dict.fromkeys(c.inside.axes for c in changed), key=len, reverse=True):
            body.append(self._advance([c for c in changed if c.inside.axes == axes]))
        space.open.remove(loop.axis)
        purpose = "accumulate lanes over" if loop.carries else "visit"
        heading = f"{loop.source}: {purpose} the tiles of {loop.axis}"
        yield from commented(heading, [*starts, space.tile_loop(loop.axis, body)])

    def _initialise(self, carry: kernel.Carry) -> Generic:
        start = self._storage.steps.get(carry.initial.name)
        if isinstance(start, kernel.Constant):
            return self._fill(carry.inside, start.value)
        payload = Payload(self._storage, self._space, "")
        payload.compute([carry.initial])
        payload.write(carry.inside, carry.initial)
        return payload.finish(map(self._space.iterator, carry.inside.axes))

    def _advance(self, carries: list[kernel.Carry]) -> Generic:
        payload = Payload(self._storage, self._space, "")
        for carry in carries:
            payload.hold(carry.inside)
        payload.compute(carry.next for carry in carries)
        for carry in carries:
            payload.write(carry.inside, carry.next)
        axes, storage = carries[0].inside.axes, self._storage
        along = storage.carried_along[storage.home[carries[0].inside.name]]
        iterators = (self._space.iterator(a, is_carried=a in along) for a in axes)
        return payload.finish(iterators)
