"""Finds the trips of a loop that a comparison of positions masks out, as a causal mask does.

Each comparison is supposed to hold, or to fail, in every lane. If every carry then keeps its
value, such a trip need not run. What a skipped trip would have loaded is taken to be finite.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ....ir.dtypes import DType, Scalar
from ....ir.expr import ZERO, Expr
from ....ir.kernel import (
    Constant,
    Dot,
    Fill,
    Index,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Role,
    Section,
    Step,
    Store,
    Tile,
    walk,
)
from ..bounds import always_holds

_Known = Scalar | Tile  # The number in every lane, or the tile that a value equals.
_Positions = dict[Tile, tuple[Expr, ...]]  # A tile is the largest of these, if there are any.
# The comparison holds where `sign * (left - right) - gap` is not negative.
_COMPARISONS = {"greater_equal": (1, 0), "greater": (1, 1), "less_equal": (-1, 0), "less": (-1, 1)}
_CLAMPS = dict(zip(("maximum", "minimum"), DType.I32.limits, strict=True))
_NEUTRAL = {"add": 0, "mul": 1, "maximum": -math.inf, "minimum": math.inf}
_NEUTRAL |= {"bitwise_and": True, "bitwise_or": False}
_ABSORBING = {"add": -math.inf, "mul": 0, "bitwise_and": False, "bitwise_or": True}


def steps_of(section: Section) -> dict[Tile, Step]:
    return {op.result: op for op in walk(section.body) if not isinstance(op, Loop | Store)}


def with_margins(section: Section) -> Section:
    steps = steps_of(section)
    body = tuple(
        replace(op, margins=tuple(_margins(op, section, steps))) if isinstance(op, Loop) else op
        for op in section.body
    )
    return replace(section, body=body)


def live_steps(loop: Loop, section: Section, tiles: Mapping[str, Expr]) -> tuple[Expr, Expr]:
    """The first trip to run and the one after the last, in the block at these grid tiles."""
    looped = section.axis[loop.axis]
    start, stop = ZERO, looped.steps
    for margin in loop.margins:
        slopes = {name: int(margin.stride(name) or 0) for name in margin.symbols & {*section.axis}}
        slope = slopes.pop(loop.axis)
        widest = {
            name: (tiles[name] + (sign > 0)) * section.axis[name].tile - (sign > 0)
            for name, sign in slopes.items()
        }
        room = margin.substitute({**widest, loop.axis: 0})
        if slope < 0:
            stop = stop.min((room - slope * looped.tile).max(0) // (-slope * looped.tile))
        else:
            start = start.max((-room).max(0) // (slope * looped.tile))
    return start, stop


def settled_past_the_end(
    loop: Loop, section: Section, steps: Mapping[Tile, Step]
) -> dict[Tile, bool]:
    """The comparisons that have one outcome in the loop's padding, in all rows that are stored."""
    positions, end = _positions(steps), section.axis[loop.axis].extent
    rows = {axis.name: axis.extent for axis in section.grid}
    return {
        op.result: outcome
        for op in loop.body
        if isinstance(op, Pointwise) and op.op in _COMPARISONS
        for outcome, margin in _deciding(op, positions)
        if margin.symbols & section.axis.keys() <= {loop.axis, *rows}
        and ((margin.stride(loop.axis) or ZERO).constant or 0) < 0
        and always_holds(-margin.substitute({loop.axis: end}) - 1, rows)
    }


def _margins(loop: Loop, section: Section, steps: Mapping[Tile, Step]) -> Iterator[Expr]:
    if any(isinstance(op, Store) for op in walk(loop.body)):
        return
    positions = _positions(steps)
    usable = {loop.axis, *(axis.name for axis in section.axes if axis.role is Role.GRID)}
    for op in loop.body:
        if not isinstance(op, Pointwise) or op.op not in _COMPARISONS:
            continue
        for outcome, margin in _deciding(op, positions):
            axes = margin.symbols & section.axis.keys()
            slopes = (margin.stride(axis) for axis in axes)
            is_linear = axes <= usable and all(slope and slope.constant for slope in slopes)
            if (
                loop.axis in axes
                and is_linear
                and _changes_nothing(loop, steps, op.result, outcome)
            ):
                yield margin


def _deciding(test: Pointwise, positions: _Positions) -> Iterator[tuple[bool, Expr]]:
    """Each outcome, with a margin that settles it wherever the margin is negative."""
    sign, gap = _COMPARISONS[test.op]
    larger, smaller = (positions.get(tile, ()) for tile in test.operands[::sign])
    if len(larger) == 1:
        yield from ((False, larger[0] - side - gap) for side in smaller)
    if len(smaller) == 1:
        yield from ((True, smaller[0] - side + gap - 1) for side in larger)


def _positions(steps: Mapping[Tile, Step]) -> _Positions:
    """The integer tiles that are expressions in axes and sizes, with no risk of wrapping."""
    found: _Positions = {}
    clamped = set()  # To 32 bits, which changes no comparison with a position.
    for tile, step in steps.items():
        if tile.dtype not in (DType.I32, DType.I64):
            continue
        if isinstance(step, Index):
            found[tile] = (step.value,)
        elif isinstance(step, Constant) and abs(step.value) < 2**30:
            found[tile] = (Expr.of(int(step.value)),)
        elif isinstance(step, Pointwise) and (first := found.get(step.operands[0])):
            operand, other = step.operands[0], steps.get(step.operands[-1])
            if isinstance(other, Constant) and other.value == _CLAMPS.get(step.op):
                found[tile] = first
                clamped.add(tile)
            elif step.op == "cast":
                is_whole = tile.dtype is DType.I64 or isinstance(steps[operand], Index)
                if is_whole or operand in clamped:
                    found[tile] = first
            elif len(first) == len(last := found.get(step.operands[-1], ())) == 1:
                found[tile] = _combined(step, first[0], last[0])
    return found


def _combined(step: Pointwise, first: Expr, last: Expr) -> tuple[Expr, ...]:
    if step.op == "mul" and step.result.dtype is DType.I64:
        is_small = all(abs(scale) < 2**16 for _, scale in (first * last).terms)
        return (first * last,) if is_small else ()
    sums = {"add": (first + last,), "sub": (first - last,), "neg": (-first,)}
    return (first, -first) if step.op == "abs" else sums.get(step.op, ())


def _changes_nothing(loop: Loop, steps: Mapping[Tile, Step], test: Tile, outcome: bool) -> bool:
    known: dict[Tile, _Known] = {t: s.value for t, s in steps.items() if isinstance(s, Constant)}
    known[test] = outcome
    _propagate(loop.body, known)
    return all(known.get(carry.next) == carry.inside for carry in loop.carries)


def _propagate(body: Sequence[Op], known: dict[Tile, _Known]) -> None:
    def value(tile: Tile) -> _Known:
        return known.get(tile, tile)

    for op in body:
        found: _Known | None = None
        if isinstance(op, Loop | Store) or op.result in known:
            continue
        if isinstance(op, Pointwise):
            found = _pointwise(op, [value(tile) for tile in op.operands])
        elif isinstance(op, Fill) and value(op.operand) == value(op.padding):
            found = value(op.operand)
        elif isinstance(op, Dot) and 0 in (value(op.left), value(op.right)):
            found = value(op.accumulator) if op.accumulator else 0
        elif isinstance(op, Reduce) and not isinstance(same := value(op.operand), Tile):
            found = same if op.combiner in ("max", "min") or same == 0 else None
        if found is not None:
            known[op.result] = found


def _pointwise(op: Pointwise, args: list[_Known]) -> _Known | None:
    name, first, last = op.op, args[0], args[-1]
    if name.startswith("bitwise") and op.result.dtype is not DType.BOOL:
        return None
    if name == "fma":
        scaled = _pointwise(replace(op, op="mul"), args[:2])
        if scaled is None:
            return last if last == -math.inf else None
        return _pointwise(replace(op, op="add"), [scaled, last])
    if name == "where":
        return None if isinstance(first, Tile) else args[1] if first else last
    if name == "sub" and isinstance(last, Tile):
        return 0 if first == last else first if first == -math.inf else None
    for one, other in ((first, last), (last, first)):
        if name in _NEUTRAL and one == _NEUTRAL[name]:
            return other
        if name in _ABSORBING and one == _ABSORBING[name]:
            return one
    if isinstance(first, Tile) or isinstance(last, Tile):
        return None
    if name == "cast" and (op.result.dtype.is_float or math.isfinite(first)):
        return op.result.dtype.round(first)
    if name in ("exp", "exp2"):
        return {0: 1, -math.inf: 0}.get(first)
    if name in ("equal", "not_equal"):
        return (first == last) == (name == "equal")
    if name == "bitwise_not":
        return not first
    return first * last if name == "mul" and math.isinf(first * last) else None
