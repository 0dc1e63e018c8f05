"""Drops a ragged loop's fill where a mask has done its work: under a causal one, the keys past the
end are later than every row. A fill is a select in every lane of every trip.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ....ir.dtypes import Scalar
from ....ir.kernel import Constant, Fill, Loop, Op, Pointwise, Reduce, Section, Step, Tile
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
    past: dict[Tile, Scalar | None] = {**settled_past_the_end(loop, section, steps)}
    past |= {tile: step.value for tile, step in steps.items() if isinstance(step, Constant)}
    body: list[Op] = []
    same: dict[Tile, Tile] = {}
    for op in loop.body:
        if isinstance(op, Fill) and op.along == (loop.axis,) and past.get(op.padding) is not None:
            past[op.result] = past[op.padding]
            if past.get(op.operand) == past[op.padding] and op.operand.axes == op.result.axes:
                same[op.result] = same.get(op.operand, op.operand)
        elif isinstance(op, Pointwise) and op.result not in past:
            past[op.result] = _folded(op.op, [past.get(tile) for tile in op.operands])
        body.append(_reading(op, same))
    return replace(loop, body=tuple(body))


def _reading(op: Op, same: Mapping[Tile, Tile]) -> Op:
    if isinstance(op, Pointwise):
        return replace(op, operands=tuple(same.get(tile, tile) for tile in op.operands))
    return replace(op, operand=same.get(op.operand, op.operand)) if isinstance(op, Reduce) else op


def _folded(op: str, args: list[Scalar | None]) -> Scalar | None:
    """None stands for anything, even NaN."""
    match op, args:
        case "where", [chosen, yes, no] if chosen is not None:
            return yes if chosen else no
        case "bitwise_not", [bool() as flag]:
            return not flag
        case "bitwise_and" | "bitwise_or", _ if any(arg is (op == "bitwise_or") for arg in args):
            return op == "bitwise_or"
    return None
