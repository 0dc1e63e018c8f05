"""The tilings of a nest that are worth trying without a matrix unit."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ...ir.kernel import Role, Section
from ...ir.marks import Direction
from .contiguity import expose_rows, expose_vectors
from .cost import Cost, estimate
from .machine import Machine
from .nest import Nest
from .schedules import Schedule, Scheduled
from .staging import stage
from .terms import Refusal
from .tiling import Budget, budgets, every_budget, grids, smaller_budgets, tile_axes


def tilings(
    nest: Nest,
    machine: Machine,
    fits: Callable[[Section], bool],
    beside_us: float,
    exhaustive: bool,
) -> list[Schedule]:
    """Raises Refusal if there is none."""
    options: list[Schedule] = []
    refusal = Refusal("no tile of it fits on the chip")
    vectored = cache(lambda: expose_vectors(nest, machine.vector_bytes))
    groups_rows = machine.register_bytes and _only_sums_columns(nest)
    grouped = cache(lambda axis: expose_rows(nest, axis) if groups_rows else None)
    tried = set()

    def attempt(grid: frozenset[str], budget: Budget) -> Cost | None:
        nonlocal refusal
        tiled, axes = nest, tile_axes(nest, machine, grid, budget)
        looped = [a.name for a in axes if a.role is Role.LOOP and a.name in nest.reduced]
        if (
            any(nest.direction(axis) is not Direction.Y for axis in looped)
            and (finer := vectored())
        ) or (looped and budget.walks_columns and (finer := grouped(looped[-1]))):
            tiled, axes = finer, tile_axes(finer, machine, grid, budget)
        if axes in tried:
            return None
        tried.add(axes)
        try:
            section = stage(tiled, axes)
        except Refusal as error:
            refusal = error
            return None
        if not fits(section):
            return None
        cost = estimate(section, machine)
        options.append(Schedule(((Scheduled(section, cost),),)))
        return cost

    for grid in grids(nest):
        found = len(options)
        for budget in budgets(nest, machine):
            if (cost := attempt(grid, budget)) and cost.is_at_floor(beside_us):
                break
        for budget in every_budget(nest, machine) if exhaustive else ():
            attempt(grid, budget)
        for budget in smaller_budgets(machine):
            if len(options) > found or attempt(grid, budget):
                break
    if not options:
        raise refusal
    return options


def _only_sums_columns(nest: Nest) -> bool:
    """With just one stream, a thread must take more of it at a time to keep memory busy."""
    largest, *others = (nest.elements(stream.axes) for stream in nest.streams)
    is_columnar = all(mark.direction is Direction.Y for mark in nest.marks.values())
    return is_columnar and largest > max(others, default=0)


def least_vector_us(nest: Nest, machine: Machine) -> float:
    """The least time that the nest could take without a matrix unit."""
    lanes = sum(nest.elements(term.operand.axes) for term in nest.reductions)
    work_us = 2 * lanes / (machine.cores * machine.lane_ops_per_us)
    return machine.launch_us + max(work_us, nest.bytes / machine.bytes_per_us)
