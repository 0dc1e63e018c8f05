"""The kernel level as text, for `codegen explain` and for tests."""

from collections.abc import Iterator, Sequence

from .kernel import (
    Access,
    Axis,
    Constant,
    Dot,
    Fill,
    Index,
    Kernel,
    Load,
    Loop,
    Op,
    Pointwise,
    Reduce,
    Step,
    Store,
    Tile,
)


def show_axis(axis: Axis) -> str:
    pieces = f", in each of {axis.pieces} pieces" if axis.pieces > 1 else ""
    return f"{axis.name} < {axis.extent}: {axis.role}, tile {axis.tile}{pieces}"


def show_kernel(kernel: Kernel) -> str:
    parameters = [*(f"{b.name}: {b.type}" for b in kernel.buffers), *kernel.sizes]
    lines = [f"kernel {kernel.name}({', '.join(parameters)})"]
    for section in kernel.sections:
        lines.append(f"  section {'; '.join(map(show_axis, section.axes))}")
        lines += _body(section.body, "    ")
    return "\n".join(lines)


def _body(body: Sequence[Op], indent: str) -> Iterator[str]:
    for op in body:
        if not isinstance(op, Loop):
            yield indent + _step(op)
            continue
        entering = "".join(f", {_tile(c.inside)} = {c.initial.name}" for c in op.carries)
        live = "".join(f" where {margin} >= 0" for margin in op.margins)
        yield f"{indent}for {op.axis}{' backward' * op.backward}{live}{entering}"
        yield from _body(op.body, indent + "  ")
        yield from (f"{indent}  carry {c.next.name} into {c.result.name}" for c in op.carries)


def _tile(tile: Tile) -> str:
    return f"{tile.name}: {tile.dtype}[{', '.join(tile.axes)}]"


def _access(access: Access) -> str:
    guards = "".join(f" if {guard} >= 0" for guard in access.guards)
    return f"{access.buffer.name}[{access.offset}]{guards}"


def _step(op: Step) -> str:
    match op:
        case Store():
            return f"{_access(op.access)} = {op.value.name}"
        case Constant() | Index():
            value = str(op.value)
        case Load():
            value = _access(op.access)
        case Pointwise():
            value = f"{op.op}({', '.join(tile.name for tile in op.operands)})"
        case Fill():
            value = f"{op.operand.name}, or {op.padding.name} past {', '.join(op.along)}"
        case Reduce():
            value = f"{op.combiner}({op.operand.name})"
        case Dot():
            start = f"{op.accumulator.name} + " if op.accumulator else ""
            value = f"{start}dot({op.left.name}, {op.right.name}) along {op.depth}"
    return f"{_tile(op.result)} = {value}"
