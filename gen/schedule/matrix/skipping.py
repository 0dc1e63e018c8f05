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

_Known = Scalar | Tile  # The number in every lane, or the tile that a value equals.
# The comparison holds where `sign * (left - right) - gap` is not negative.
_COMPARISONS = {"greater_equal": (1, 0), "greater": (1, 1), "less_equal": (-1, 0), "less": (-1, 1)}
_NEUTRAL = {"add": 0, "mul": 1, "maximum": -math.inf, "minimum": math.inf}
_NEUTRAL |= {"bitwise_and": True, "bitwise_or": False}
_ABSORBING = {"add": -math.inf, "mul": 0, "bitwise_and": False, "bitwise_or": True}


def with_margins(section: Section) -> Section:
    steps = {op.result: op for op in walk(section.body) if not isinstance(op, Loop | Store)}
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


def _margins(loop: Loop, section: Section, steps: Mapping[Tile, Step]) -> Iterator[Expr]:
    if any(isinstance(op, Store) for op in walk(loop.body)):
        return
    positions = _positions(steps)
    usable = {loop.axis, *(axis.name for axis in section.axes if axis.role is Role.GRID)}
    for op in loop.body:
        if not isinstance(op, Pointwise) or op.op not in _COMPARISONS:
            continue
        if not all(tile in positions for tile in op.operands):
            continue
        (sign, gap), (left, right) = _COMPARISONS[op.op], op.operands
        holds = (positions[left] - positions[right]) * sign - gap
        axes = holds.symbols & section.axis.keys()
        slopes = (holds.stride(axis) for axis in axes)
        if loop.axis in axes and axes <= usable and all(s and s.constant for s in slopes):
            for outcome, margin in ((False, holds), (True, -1 - holds)):
                if _changes_nothing(loop, steps, op.result, outcome):
                    yield margin


def _positions(steps: Mapping[Tile, Step]) -> dict[Tile, Expr]:
    """The integer tiles that are expressions in axes and sizes, with no risk of wrapping."""
    found: dict[Tile, Expr] = {}
    for tile, step in steps.items():
        if tile.dtype not in (DType.I32, DType.I64):
            continue
        if isinstance(step, Index):
            found[tile] = step.value
        elif isinstance(step, Constant) and abs(step.value) < 2**30:
            found[tile] = Expr.of(int(step.value))
        elif isinstance(step, Pointwise) and all(t in found for t in step.operands):
            first, last = found[step.operands[0]], found[step.operands[-1]]
            if step.op in ("add", "sub"):
                found[tile] = first + last if step.op == "add" else first - last
            elif step.op == "cast" and tile.dtype is DType.I64:
                found[tile] = first
    return found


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
        return None if scaled is None else _pointwise(replace(op, op="add"), [scaled, last])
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
    if name == "exp":
        return {0: 1, -math.inf: 0}.get(first)
    if name in ("equal", "not_equal"):
        return (first == last) == (name == "equal")
    if name == "bitwise_not":
        return not first
    return first * last if name == "mul" and math.isinf(first * last) else None
