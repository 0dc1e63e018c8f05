"""Shares a section's blocks among the cores, and lowers its ops in order."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .....ir import kernel as k
from .....ir.expr import ZERO, Expr, product
from ..hardware import IN_MEMORY
from ..program.builder import ProgramBuilder
from ..program.statements import CORE, CORES, Let, Program, names_used, rewrite, walk
from . import arithmetic, positions, reductions, transfers
from .contraction import recognise
from .cube import Multiplier
from .forms import copy
from .layout import ON_CHIP, Layouts
from .motion import place_stores, split_invariant
from .workspace import Lanes, Value, Workspace

NATIVE_OPS = arithmetic.POINTWISE_OPS


def lowerings(kernel: k.Kernel, number: int = 0) -> Iterator[Program]:
    """Of one section. The quickest comes first; a later one needs less memory."""
    section = kernel.sections[number]
    if contraction := recognise(section):
        with _blocks(kernel, number, []) as space:
            Multiplier(space, contraction).block()
        yield _without_unused_scalars(space.code.finish())
        return
    tried: list[list[k.Op]] = []
    for widened in (True, False):
        hoisted, rest = split_invariant(section, Layouts(section), widened=widened)
        if hoisted not in tried:
            tried.append(hoisted)
            with _blocks(kernel, number, hoisted) as space:
                _body(space, place_stores(rest), {})
            yield _without_unused_scalars(space.code.finish())


@contextmanager
def _blocks(kernel: k.Kernel, number: int, hoisted: Sequence[k.Op]) -> Iterator[Workspace]:
    """Starts a program with `hoisted`, and then loops over this core's blocks."""
    section = kernel.sections[number]
    code = ProgramBuilder(kernel.name, kernel.sizes)
    memory = {
        buffer.name: code.global_tensor(
            buffer.name, IN_MEMORY[buffer.type.dtype], written_once=True
        )
        for buffer in kernel.buffers
    }
    for size in kernel.sizes:
        code.size(size, exact=True)
    space = Workspace(code, section, memory)
    grid = [axis for axis in section.grid if axis.steps != 1]
    names = {axis.name for axis in grid}
    fixed = [a for a in section.axes if a.role is not k.Role.LOOP and a not in grid]
    for axis in fixed + grid:
        if not axis.is_ragged or (axis in fixed and names.isdisjoint(axis.extent.symbols)):
            space.count_valid(axis)
    _body(space, hoisted, {})
    # Each later section takes the cores just below those of the one before.
    shift = sum((earlier.blocks for earlier in kernel.sections[1 : number + 1]), ZERO)
    first = (CORE + shift) % CORES if number else CORE
    with code.loop("block", section.blocks, start=first, step=CORES) as block:
        _locate(space, grid, block)
        for axis in grid + fixed:
            if axis.name not in space.valid:
                space.count_valid(axis)
        yield space


def _locate(space: Workspace, grid: Sequence[k.Axis], block: Expr) -> None:
    """Blocks count row-major, so cores that run side by side touch neighbouring memory."""
    steps = [space.named(f"{axis.name}_tiles", axis.steps) for axis in grid[1:]]
    for position, axis in enumerate(grid):
        inner = product(steps[position:])
        tile = block // inner % steps[position - 1] if position else block // inner
        space.origin[axis.name] = space.named(axis.name, tile * axis.tile)


def _body(space: Workspace, body: Sequence[k.Op], homes: Mapping[str, Lanes]) -> None:
    """`homes` has the tensors that some results may be computed straight into."""
    for op in body:
        with space.titled("" if isinstance(op, k.Loop) else op.source):
            if isinstance(op, k.Loop):
                _loop(space, op)
            elif isinstance(op, k.Store):
                transfers.store(space, op)
            else:
                space.values[op.result.name] = _value(space, op, homes.get(op.result.name))


def _value(space: Workspace, op: k.Op, home: Lanes | None) -> Value:
    match op:
        case k.Constant():
            return arithmetic.constant(op.value, op.result.dtype)
        case k.Index():
            return positions.index(space, op)
        case k.Load():
            return transfers.load(space, op)
        case k.Pointwise():
            return arithmetic.pointwise(space, op, home)
        case k.Fill():
            return positions.fill(space, op)
        case k.Reduce():
            return reductions.reduce(space, op)
    raise AssertionError(op)


def _loop(space: Workspace, loop: k.Loop) -> None:
    values = space.values
    homes: dict[k.Carry, Lanes] = {}
    with space.titled(loop.source):
        for carry in loop.carries:
            layout, element = space.layouts.of(carry.inside.axes), ON_CHIP[carry.inside.dtype]
            values[carry.inside.name] = homes[carry] = space.new(carry.inside.name, layout, element)
            copy(space, homes[carry], values[carry.initial.name])
    with space.tiles_of(loop.axis):
        _body(space, loop.body, {c.next.name: homes[c] for c in _updated_in_place(loop)})
        _advance(space, homes)
    for carry, home in homes.items():
        values[carry.result.name] = Lanes(home.view, home.layout)


def _updated_in_place(loop: k.Loop) -> list[k.Carry]:
    """The carries whose old value nothing reads but the op that makes the new one."""
    uses = Counter(tile for op in k.walk([loop]) for tile in k.operands(op))
    makers = {op.result: op for op in loop.body if isinstance(op, k.Pointwise)}
    return [
        carry
        for carry in loop.carries
        if carry.next in makers
        and uses[carry.inside] == makers[carry.next].operands.count(carry.inside)
    ]


def _advance(space: Workspace, homes: Mapping[k.Carry, Lanes]) -> None:
    """All carries change at once, so one that feeds another is saved first."""
    pending: list[tuple[Lanes, Value]] = []
    for carry, home in homes.items():
        value = space.values[carry.next.name]
        if value is home:
            continue
        if isinstance(value, Lanes) and value in homes.values():
            saved = space.new(f"{value.name}_before", value.layout, value.element)
            copy(space, saved, value)
            value = saved
        pending.append((home, value))
    for home, value in pending:
        copy(space, home, value)


def _without_unused_scalars(program: Program) -> Program:
    used: set[str] = set()
    for statement in reversed(list(walk(program.body))):
        if not isinstance(statement, Let) or statement.name in used:
            used |= names_used(statement)
    body = rewrite(program.body, lambda s: [] if isinstance(s, Let) and s.name not in used else [s])
    return replace(program, body=body)
