"""The order in which a block visits its tiles and trips. Its loader and its groups share this."""

from __future__ import annotations

import math

from .....ir.expr import ONE, ZERO, Expr
from .....ir.kernel import Axis, Load, Loop, Section, walk
from .....ir.kernel_text import show_axis
from ....schedule.matrix.skipping import live_steps
from ..program import Value
from ..sections import Scope, SectionLowering
from .block import Block, Ring
from .shared import I32, Shared

_BAND_ROWS = 2048  # Blocks that run together cover a square, which then stays in the cache.


def tiles_per_turn(block: Block) -> int | None:
    """Where trips are skipped, a long tile and a short one make a turn of even length."""
    skips = any(isinstance(op, Loop) and op.margins for op in block.whole.body)
    fills_cores = (block.whole.blocks.constant or math.inf) > block.architecture.cores
    return (2 if skips and fills_cores else 1) if block.windows else None


class Walk(SectionLowering):
    def __init__(self, section: Section, scope: Scope, shared: Shared, group: int = 0) -> None:
        self._block = block = shared.block
        super().__init__(section, scope, block.frames)
        self._shared = shared
        self._group = group
        self._tiles: dict[str, Expr] = {}  # Of the whole block, along each grid axis.
        self.memory.pads_with_zeros = True
        self._positions.ragged = {axis.name for axis in block.whole.axes if axis.is_ragged}

    def lower(self, block: Value) -> None:
        writer, turn = self._writer, tiles_per_turn(self._block)
        for axis in self._block.whole.axes:
            writer.comment(show_axis(axis))
        if turn is None:
            self._visit(block)
            return
        writer.stem = "tile"
        total = self.indexer.scalar(self._block.whole.blocks, "i32")
        step = writer.op("tt.get_num_programs", I32, name="blocks")
        self._values |= {self._counter(r): writer.constant(0, I32) for r in self._block.rings}
        if turn == 1:
            self._each_tile("tile", (block, total, step), None)
        else:
            first, step = (writer.binary("arith.muli", value, turn) for value in (block, step))
            self._each_tile("turn", (first, total, step), turn)

    def _each_tile(self, name: str, bounds: tuple[Value, Value, Value], turn: int | None) -> None:
        writer = self._writer

        def body(tile: Value, counters: dict[str, Value]) -> list[Value]:
            self._values |= counters
            if turn:
                stop = writer.binary("arith.addi", tile, turn)
                stop = writer.binary("arith.minsi", stop, bounds[1], "turn.end")
                self._each_tile("tile", (tile, stop, writer.constant(1, I32)), None)
            else:
                self._visit(tile)
            return [self._values[name] for name in counters]

        counters = {name: self._values[name] for name in map(self._counter, self._block.rings)}
        self._values |= writer.loop(name, bounds, counters, body, {})

    def _visit(self, tile: Value) -> None:
        block, row = self._block, self._block.row
        self._writer.stem = "block"
        grid = [axis for axis in block.whole.grid if axis.steps != 1 and axis is not row]
        across = next((axis for axis in grid[::-1] if axis.tile > 1), None)
        # Neighbours share what has no rows, which is the larger part of what a chain loads.
        outer = [axis for axis in grid if axis is not across]
        names = [*(f"{axis.name}.tile" for axis in outer), "place"]
        counts = [*(axis.steps for axis in outer), row.steps * (across.steps if across else ONE)]
        self.indexer.unflatten(tile, names, counts)
        self._tiles = {axis.name: ZERO for axis in block.whole.grid}
        self._tiles |= {axis.name: Expr.of(f"{axis.name}.tile") for axis in outer}
        place = Expr.of("place")
        if across:
            self._place_in_bands(place, across)
        elif tiles_per_turn(block) == 2:
            self._bind(row, place // 2 + place % 2 * (row.steps - 1 - place // 2 * 2))
        else:
            self._tiles[row.name] = place
        self._positions.steps |= self._tiles
        groups = row.tile // self._section.axis[row.name].tile
        self._positions.steps[row.name] = self._tiles[row.name] * groups + self._group
        self._body(self._section.body)

    def _place_in_bands(self, place: Expr, across: Axis) -> None:
        row = self._block.row
        most = _BAND_ROWS // row.tile
        band = self._named("band", place // (across.steps * most), row.steps)
        within = self._named("within", place % (across.steps * most), row.steps * across.steps)
        height = (
            Expr.of(most) if row.steps.divisor % most == 0 else (row.steps - band * most).min(most)
        )
        self._bind(row, band * most + within % height)
        self._bind(across, within // height)

    def _bind(self, axis: Axis, step: Expr) -> None:
        self._tiles[axis.name] = self._named(f"{axis.name}.tile", step, axis.steps)

    def _named(self, symbol: str, value: Expr, count: Expr) -> Expr:
        self._writer.stem = symbol
        self.indexer.bind_scalar(symbol, self.indexer.scalar(value, "i32"), count)
        return Expr.of(symbol)

    def _trips(self, loop: Loop) -> tuple[Expr, Expr]:
        start, stop = live_steps(loop, self._block.whole, self._tiles)
        return start, self._positions.place(stop)

    def _counter(self, ring: Ring) -> str:
        """The name of how often the ring has been used."""
        return f"{ring.loads[0].result.name}.count"

    def _counters(self, loop: Loop) -> list[str]:
        inside = {op.result for op in walk(loop.body) if isinstance(op, Load)}
        rings = (ring for ring in self._shared.full if ring.loads[0].result in inside)
        return [self._counter(ring) for ring in rings]

    def _advance(self, ring: Ring) -> None:
        name = self._counter(ring)
        self._values[name] = self._writer.binary("arith.addi", self._values[name], 1, name)

    def _coordinates(self, coordinates: tuple[Expr, ...], row_offset: int = 0) -> list[Value]:
        row = self._block.row.name
        moved = (at.substitute({row: Expr.of(row) + row_offset}) for at in coordinates)
        return [self.indexer.scalar(self._positions.corner(at), "i32") for at in moved]
