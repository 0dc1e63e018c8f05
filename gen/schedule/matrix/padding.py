"""Drops the fills of a ragged loop that would change nothing. Each is a select in every lane.

Scores past the end are -inf once they are filled for their maximum, so their exponentials are zero
already. Under a causal mask they are -inf from the start.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from ....ir.dtypes import Scalar
from ....ir.kernel import Constant, Dot, Fill, Loop, Op, Pointwise, Reduce, Section, Step, Tile
from .skipping import settled_past_the_end, steps_of


def without_idle_fills(section: Section) -> Section:
    """It leaves them in place, unused."""
    steps = steps_of(section)
    body = tuple(
        _in_loop(op, section, steps)
        if isinstance(op, Loop) and section.axis[op.axis].is_ragged
        else op
        for op in section.body
    )
    return replace(section, body=body)


def _in_loop(loop: Loop, section: Section, steps: Mapping[Tile, Step]) -> Loop:
    # What a tile has in every lane past the end of the loop's axis.
    past: dict[Tile, Scalar] = {t: s.value for t, s in steps.items() if isinstance(s, Constant)}
    past |= settled_past_the_end(loop, section, steps)
    body: list[Op] = []
    same: dict[Tile, Tile] = {}
    for op in loop.body:
        if isinstance(op, Fill) and op.along == (loop.axis,) and op.padding in past:
            past[op.result] = past[op.padding]
            if past.get(op.operand) == past[op.padding] and op.operand.axes == op.result.axes:
                same[op.result] = same.get(op.operand, op.operand)
        elif isinstance(op, Pointwise):
            if (filled := _filled_for_its_peak(op, steps)) and past.get(filled) == -math.inf:
                # If the peak is NaN or -inf, the row's own lanes are NaN as well.
                op, past[op.result] = replace(op, operands=(filled, op.operands[1])), -math.inf
            elif (value := _folded(op, [past.get(tile) for tile in op.operands])) is not None:
                past[op.result] = value
        body.append(_reading(op, same))
    return replace(loop, body=tuple(body))


def _reading(op: Op, same: Mapping[Tile, Tile]) -> Op:
    match op:
        case Pointwise():
            return replace(op, operands=tuple(same.get(tile, tile) for tile in op.operands))
        case Fill() | Reduce():
            return replace(op, operand=same.get(op.operand, op.operand))
        case Dot():
            return replace(op, left=same.get(op.left, op.left), right=same.get(op.right, op.right))
    return op


def _filled_for_its_peak(op: Pointwise, steps: Mapping[Tile, Step]) -> Tile | None:
    """For `x - maximum(..., max(fill(x)))`, that fill."""
    peak = steps.get(op.operands[-1]) if op.op == "sub" else None
    for tile in peak.operands if isinstance(peak, Pointwise) and peak.op == "maximum" else ():
        if isinstance(highest := steps.get(tile), Reduce) and highest.combiner == "max":
            fill, x = steps.get(highest.operand), op.operands[0]
            if isinstance(fill, Fill) and fill.operand == x and fill.result.axes == x.axes:
                return fill.result
    return None


def _folded(op: Pointwise, args: list[Scalar | None]) -> Scalar | None:
    """None stands for anything, even NaN."""
    match op.op, args:
        case "where", [chosen, yes, no] if chosen is not None:
            return yes if chosen else no
        case "bitwise_not", [bool() as flag]:
            return not flag
        case "bitwise_and" | "bitwise_or", _ if any(a is (op.op == "bitwise_or") for a in args):
            return op.op == "bitwise_or"
        case "mul", [float() as left, float() as right] if left * right == -math.inf:
            return -math.inf
        case "exp" | "exp2", [x] if x == -math.inf:
            return 0.0
        case "cast", [x] if x == 0 and op.result.dtype.is_float:
            return 0.0
    return None
