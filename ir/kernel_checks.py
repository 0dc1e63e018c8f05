"""The kernel level's verifier. A failure here is a fault in the compiler, not in the graph."""

from collections.abc import Iterator, Mapping, Sequence

from .expr import Expr
from .kernel import (
    Dot,
    Fill,
    Index,
    Kernel,
    Load,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Role,
    Section,
    Store,
    Tile,
    axes_of,
    operands,
    walk,
)


def _expressions(op: Op) -> Iterator[Expr]:
    if isinstance(op, Load | Store):
        yield from (op.access.offset, *op.access.guards)
    elif isinstance(op, Index):
        yield op.value
    elif isinstance(op, Loop):
        yield from op.margins


def sizes_used(sections: Sequence[Section]) -> set[str]:
    used: set[str] = set()
    for section in sections:
        ops = list(walk(section.body))
        expressions = [axis.extent for axis in section.axes]
        expressions += (expr for op in ops for expr in _expressions(op))
        local = {*section.axis, *(tile.name for op in ops for tile in operands(op))}
        used.update(*(expr.symbols - local for expr in expressions))
    return used


def verify_kernel(kernel: Kernel) -> None:
    assert sizes_used(kernel.sections) == set(kernel.sizes), f"{kernel.name}: unknown symbols"
    assert set(kernel.reads).isdisjoint(kernel.writes), f"{kernel.name} reads what it writes"
    for section in kernel.sections:
        for axis in section.axes:
            for name in axis.extent.symbols & section.axis.keys():
                outer = section.axis[name]
                assert (outer.role, outer.tile) == (Role.GRID, 1), f"{axis} depends on {outer}"
                assert axis.role is not Role.GRID, f"the grid's shape varies along {axis}"
        _verify_body(section, section.body, {}, frozenset())


def _verify_body(
    section: Section, body: Sequence[Op], outer: Mapping[str, Tile], looping: frozenset[str]
) -> dict[str, Tile]:
    scope = dict(outer)
    for op in body:
        if isinstance(op, Loop):
            assert section.axis[op.axis].role is Role.LOOP and op.axis not in looping, op.axis
            entering = {carry.inside.name: carry.inside for carry in op.carries}
            inner = _verify_body(section, op.body, scope | entering, looping | {op.axis})
            for carry in op.carries:
                assert carry.initial.name in scope and carry.next.name in inner, carry
                assert carry.next.dtype is carry.inside.dtype is carry.initial.dtype, carry
                scope[carry.result.name] = carry.result
            continue
        assert all(scope.get(tile.name) == tile for tile in operands(op)), f"undefined: {op}"
        axes = axes_of(op)
        assert axes == tuple(name for name in section.axis if name in axes), f"axis order: {op}"
        placed = set(op.along if isinstance(op, Fill) else ()).union(
            *(expr.symbols & section.axis.keys() for expr in _expressions(op))
        )
        closed = {name for name in placed - looping if section.axis[name].role is Role.LOOP}
        assert not closed, f"outside the loop over {closed}: {op}"
        if isinstance(op, Reduce):
            assert set(axes) < set(op.operand.axes), f"reduces nothing: {op}"
        elif isinstance(op, Dot):
            assert op.left.dtype is op.right.dtype, f"mixed types: {op}"
            for tile, wanted in ((op.left, op.row), (op.right, op.column)):
                tiled = {name for name in tile.axes if section.axis[name].tile > 1}
                assert tiled == {wanted, op.depth} and wanted in axes, f"no matrix: {op}"
        else:
            assert placed.union(*(t.axes for t in operands(op))) <= set(axes), f"loses axes: {op}"
        if isinstance(op, Pointwise) and op.op != "cast":
            assert all(t.dtype.compute is t.dtype for t in op.operands), f"narrow operand: {op}"
        if isinstance(op, Store):
            assert op.value.dtype is op.access.buffer.type.dtype, f"wrong type: {op}"
        else:
            assert op.result.name not in scope, f"defined twice: {op}"
            scope[op.result.name] = op.result
    return scope
