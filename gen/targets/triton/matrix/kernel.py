"""Assembles a kernel with products from its shared memory, its groups and its loader."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .....ir.kernel import Kernel
from ..architectures import Architecture
from ..program import Function, Op, Region
from ..sections import Scope
from .block import GROUP_WARPS, Block
from .budget import REGISTERS
from .group import Group
from .loader import Loader
from .shared import I32, Shared, encode_windows
from .walking import Walk, tiles_per_turn


def lower_matrix_kernel(
    kernel: Kernel, scope: Scope, architecture: Architecture, await_inputs: Callable[[], None]
) -> Function:
    """Its arguments are only the descriptors."""
    writer, block = scope.writer, Block(kernel.sections[0], architecture)
    maps = encode_windows(block, writer)
    writer.notes.append(f"products run on {block.instruction.family}")
    for ring in block.rings:
        names = ", ".join(op.access.buffer.name for op in ring.loads)
        writer.note(f"{names}: a ring of {ring.stages} in shared memory")
        if ring.lent_to:
            writer.note(f"{ring.lent_to.access.buffer.name} leaves through the slot of {names}")
    shared = Shared.allocate(writer, block, maps)
    await_inputs()  # Barriers are set up while the kernel before is still running.
    if maps:
        _specialise(scope, shared)
    else:
        _run(Group(scope, shared, 0), scope)
    return Function(
        kernel.name,
        warps=block.warps[0] * block.warps[1],
        body=Region(tuple(shared.descriptors[op] for op in maps), tuple(writer.ops)),
        tensor_maps=tuple(maps.values()),
        extra_warps=GROUP_WARPS * block.groups if maps else 0,  # The loader's are padded to four.
        max_registers=REGISTERS[block.groups][0],
        tiles_per_turn=tiles_per_turn(block),
    )


def _run(walk: Walk, scope: Scope) -> None:
    walk.lower(scope.writer.op("tt.get_program_id", I32, name="block"))


def _specialise(scope: Scope, shared: Shared) -> None:
    writer, groups = scope.writer, shared.block.groups
    captured = (*shared.values, *scope.buffers.values(), *scope.sizes.values())

    def partition(comment: str, make: Callable[[Scope, Shared], Walk]) -> Region:
        names = {value: writer.value(value.name, value.type) for value in captured}
        inner = replace(
            scope,
            buffers={name: names[value] for name, value in scope.buffers.items()},
            sizes={name: names[value] for name, value in scope.sizes.items()},
        )
        with writer.isolated() as ops:
            writer.comment(comment)
            _run(make(inner, shared.renamed(names)), inner)
        return Region(tuple(names.values()), tuple(ops))

    with writer.region() as ops:
        writer.comment(f"Group 1 of {groups} computes the first rows of each tile.")
        _run(Group(scope, shared, 0), scope)
    regions = [Region((), tuple(ops))]
    regions += (
        partition(f"Group {n + 1} does the same for the next rows.", partial(Group, group=n))
        for n in range(1, groups)
    )
    regions.append(partition("One warp loads.", Loader))
    at_launch, computing, loading = REGISTERS[groups]
    registers = ", ".join(map(str, [computing] * (groups - 1) + [loading])) if at_launch else ""
    attributes: dict[str, int | str] = {"registers": registers, "group_warps": GROUP_WARPS}
    writer.append(Op("ttg.warp_specialize", (), captured, attributes, tuple(regions)))
