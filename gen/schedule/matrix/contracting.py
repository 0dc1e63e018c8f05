"""Joins the scaling of a product's result and the sum after it into one fused multiply-add.

Only where nothing else sees the product or its multiple, so no value gets two sets of bits.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ....ir.dtypes import DType
from ....ir.kernel import Constant, Dot, Loop, Op, Pointwise, Store, Tile, operands, walk


def contracted(body: Sequence[Op]) -> tuple[Op, ...]:
    """It leaves the multiplications in place, unused."""
    made = {op.result: op for op in walk(body) if not isinstance(op, Loop | Store)}
    uses = Counter(tile for op in walk(body) for tile in operands(op))

    def factors(tile: Tile) -> tuple[Tile, Constant] | None:
        if isinstance(op := made.get(tile), Pointwise) and op.op == "mul" and uses[tile] == 1:
            for one, other in (op.operands, op.operands[::-1]):
                is_own = isinstance(made.get(one), Dot) and uses[one] == 1
                if is_own and isinstance(scale := made.get(other), Constant):
                    return one, scale
        return None

    def rewritten(op: Op) -> list[Op]:
        if isinstance(op, Loop):
            return [replace(op, body=tuple(new for step in op.body for new in rewritten(step)))]
        if isinstance(op, Pointwise) and op.op in ("add", "sub") and op.result.dtype is DType.F32:
            orders = [op.operands, op.operands[::-1]][: 2 if op.op == "add" else 1]
            for term, scaled in orders:
                if found := factors(scaled):
                    product, scale = found
                    factor = replace(scale.result, name=f"{op.result.name}_scale")
                    value = scale.value if op.op == "add" else -scale.value
                    fused = replace(op, op="fma", operands=(product, factor, term))
                    return [Constant(factor, value), fused]
        return [op]

    return tuple(new for op in body for new in rewritten(op))
