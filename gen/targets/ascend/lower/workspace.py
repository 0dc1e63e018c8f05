"""What the lowering of every op shares: the code so far, and where the block is on each axis."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

from .....ir import kernel as k
from .....ir.expr import ZERO, Expr
from ..hardware import BLOCK_BYTES, Element, round_up
from ..program.builder import ProgramBuilder
from ..program.statements import Comment, Statement
from ..program.values import Scalar, View
from .layout import Layout, Layouts
from .motion import used_once

T = TypeVar("T")
SCALAR_LAYOUT = Layout((), (), 8)


@dataclass(frozen=True, eq=False)
class Lanes:
    """An element for each lane. An i64 tile whose values are known to fit may be int32_t."""

    view: View
    layout: Layout

    @property
    def element(self) -> Element:
        return self.view.element

    @property
    def name(self) -> str:
        return self.view.tensor.name


@dataclass(frozen=True, eq=False)
class Bits:
    """A bool tile as Compare writes it and Select reads it."""

    view: View
    layout: Layout
    element = Element.FLOAT  # Of the lanes that it stands for.


@dataclass(frozen=True, eq=False)
class Uniform:
    """The same scalar in every lane."""

    scalar: Scalar
    element: Element
    layout = SCALAR_LAYOUT


Value = Lanes | Bits | Uniform  # It may lack some of its tile's axes, and is constant along those.


class Workspace:
    def __init__(
        self, code: ProgramBuilder, section: k.Section, memory: Mapping[str, View]
    ) -> None:
        self.code = code
        self.section = section
        self.memory = memory
        self.layouts = Layouts(section)
        self.values: dict[str, Value] = {}
        self.origin = {axis.name: ZERO for axis in section.axes}  # Where lane 0 is.
        self.valid: dict[str, Expr] = {}  # How many lanes are not padding.
        self._used_once = used_once(section)
        self._definitions: dict[str, Expr] = {}
        self._prologue = code.block
        self._hoisted: dict[Hashable, object] = {}
        self._derived: dict[Hashable, tuple[list[Statement], object]] = {}

    def new(self, name: str, layout: Layout, element: Element) -> Lanes:
        return Lanes(self.code.temporary(name, element, layout.capacity), layout)

    def new_bits(self, name: str, layout: Layout) -> Bits:
        nbytes = round_up(layout.capacity // 8, BLOCK_BYTES)
        return Bits(self.code.temporary(name, Element.UINT8, nbytes), layout)

    def is_disposable(self, tile: k.Tile) -> bool:
        """Whether the one op that uses `tile` may overwrite it."""
        value = self.values[tile.name]
        return tile in self._used_once and sum(v is value for v in self.values.values()) == 1

    def joint_layout(self, *values: Value) -> Layout:
        return self.layouts.of(axis for value in values for axis in value.layout.axes)

    def named(self, name: str, value: Expr) -> Expr:
        """A symbol for `value`, unless it is as short as one."""
        if value.constant is not None or str(value).isidentifier():
            return value
        symbol = self.code.let(name, value)
        self._definitions[str(symbol)] = self.expanded(value)
        return symbol

    def count_valid(self, axis: k.Axis) -> None:
        valid = Expr.of(axis.tile)
        if axis.is_ragged:
            valid = valid.min(self.at_lanes(axis.extent, ()) - self.origin[axis.name])
        self.valid[axis.name] = self.named(f"{axis.name}_count", valid)

    @contextmanager
    def tiles_of(self, name: str) -> Iterator[Expr]:
        """A loop over an axis. Gives where each tile starts."""
        axis = self.section.axis[name]
        with self.code.loop(name, self.at_lanes(axis.extent, ()), step=axis.tile) as origin:
            self._definitions[str(origin)] = Expr.of(f"{origin} trip") * axis.tile
            self.origin[name] = origin
            self.count_valid(axis)
            yield origin

    def expanded(self, value: Expr) -> Expr:
        """With what `named` hid written out again, for proofs."""
        return value.substitute(self._definitions)

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """Made once in each block of code that asks for it."""
        if key not in self._derived or self._derived[key][0] is not self.code.block:
            self._derived[key] = self.code.block, make()
        return cast(T, self._derived[key][1])

    def hoisted(self, key: Hashable, purpose: str, make: Callable[[], T]) -> T:
        """Made once, before the loop over blocks."""
        if key not in self._hoisted:
            is_elsewhere = self.code.block is not self._prologue
            with self.code.writing_to(self._prologue), self.titled(purpose * is_elsewhere):
                self._hoisted[key] = make()
        return cast(T, self._hoisted[key])

    @contextmanager
    def titled(self, text: str) -> Iterator[None]:
        """Puts a comment above the statements written inside, unless it is the last one given."""
        block, start = self.code.block, len(self.code.block)
        yield
        last = next((s for s in reversed(block[:start]) if isinstance(s, Comment)), None)
        if text and len(block) > start and last != Comment(text):
            block.insert(start, Comment(text))

    @contextmanager
    def each_lane(self, bounds: Mapping[str, tuple[Expr, Expr]]) -> Iterator[dict[str, Expr]]:
        """Scalar loops from each axis's first bound to below its second."""
        with ExitStack() as stack:
            yield {
                axis: stack.enter_context(self.code.loop(f"{axis}_lane", stop, start=start))
                for axis, (start, stop) in bounds.items()
            }

    def whole(self, axes: tuple[str, ...]) -> dict[str, tuple[Expr, Expr]]:
        return {axis: (ZERO, Expr.of(self.section.axis[axis].tile)) for axis in axes}

    def at_lanes(self, value: Expr, axes: tuple[str, ...]) -> Expr:
        """`value` in this block, with `lane_symbol` for the lane of each of `axes`."""
        lanes = {axis: self.origin[axis] + lane_symbol(axis) for axis in axes}
        return value.substitute(self.origin | lanes)


def lane_symbol(axis: str) -> str:
    return f"{axis} lane"  # No program has a name with a space.


def in_lanes(value: Expr, lanes: Mapping[str, Expr]) -> Expr:
    return value.substitute({lane_symbol(axis): lane for axis, lane in lanes.items()})
