"""The tilings of a nest that are worth trying on a matrix unit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

from ....ir.expr import Expr
from ....ir.kernel import Index, Pointwise, Reduce, Role, Section, walk
from ..chunking import SHORTEST_PART, fewest_parts, split_choices
from ..cost import Cost, typical
from ..machine import Machine, MatrixUnit
from ..nest import Nest
from ..staging import stage
from ..terms import Refusal
from .cost import estimate_matrix, least_time_us, live_shares, retiled, roles, rough_steps
from .products import orientations
from .tiling import matrix_tilings

_SLACK = 0.97  # A bound is only this exact.


class MatrixSearch:
    """Staging is slow, so tilings are ranked by a bound on their time that needs none."""

    def __init__(self, nest: Nest, machine: Machine, unit: MatrixUnit) -> None:
        self._nest = nest
        self._machine = machine
        self._unit = unit
        self._blocks: set[int] = set()

    def sections(
        self, fits: Callable[[Section], bool], limit_us: float, thorough: bool
    ) -> list[tuple[Section, Cost]]:
        """Unless it is `thorough`, it leaves out those that cannot be the cheapest."""
        nest, machine, unit = self._nest, self._machine, self._unit
        found: list[tuple[Section, Cost]] = []
        # How many trips a comparison of positions skips is known only once a tiling is staged.
        may_skip = any(isinstance(term, Index) for term in nest.terms)
        for matrices in orientations(nest, unit):
            is_cut_short, staged = False, dict[tuple[Role, ...], Section]()
            tilings = dict.fromkeys(matrix_tilings(nest, matrices, machine, unit))
            steps = rough_steps(nest, matrices)
            outlines = [Section(axes, (), nest.pool.typical) for axes in tilings]
            self._blocks.update(typical(outline.blocks, outline) for outline in outlines)
            bounds = [least_time_us(steps, outline, machine, unit) for outline in outlines]
            for bound, outline in sorted(zip(bounds, outlines, strict=True), key=lambda p: p[0]):
                if not may_skip and _SLACK * bound > limit_us:
                    is_cut_short = True
                    break
                if found and not thorough:
                    best, cost = min(found, key=lambda pair: pair[1].alone_us)
                    if (shares := live_shares(best, outline)) != [1]:
                        bound = least_time_us(steps, outline, machine, unit, shares)
                    if bound >= _SLACK * cost.alone_us or _SLACK * bound > limit_us:
                        continue
                # Unlike the bound, a staged section shows which steps its loops repeat.
                if not thorough and (alike := staged.get(roles(outline))):
                    near_us = estimate_matrix(retiled(alike, outline), machine, unit).alone_us
                    if _SLACK * near_us > min([limit_us, *(cost.alone_us for _, cost in found)]):
                        is_cut_short = True
                        continue
                with suppress(Refusal):
                    staged[roles(outline)] = section = stage(nest, outline.axes, matrices)
                    if (unit.fuses or _only_multiplies(section)) and fits(section):
                        found.append((section, estimate_matrix(section, machine, unit)))
            if (found or is_cut_short) and nest.length(matrices.row) >= unit.least_tile[0]:
                break
        return found

    @property
    def has_products(self) -> bool:
        return bool(self._blocks)

    def chunkings(self) -> Iterator[tuple[dict[str, Expr], int]]:
        """Ways to split the longest reduced axis, where the tilings leave most cores idle."""
        nest, cores, offered = self._nest, self._unit.cores, {1}
        # Where two parts would not fit in one wave, three may fill two.
        counts = {cores // blocks for blocks in self._blocks} - {0, 1}
        counts = counts or {3 for blocks in self._blocks if 3 * blocks <= 2 * cores}
        for parts in sorted(counts)[-2:]:
            axis = next(split_choices(nest))[0]
            chunk = nest.extent(axis).ceil_div(parts * SHORTEST_PART) * SHORTEST_PART
            chunks, parts = fewest_parts(nest, {axis: chunk}, parts)
            if parts not in offered:
                offered.add(parts)
                yield chunks, parts


def _only_multiplies(section: Section) -> bool:
    (dot, *others), ops = section.dots, list(walk(section.body))
    steps = [op for op in ops if isinstance(op, Pointwise | Reduce)]
    return not others and all(
        isinstance(op, Pointwise) and op.op == "cast" and op.result.axes == dot.result.axes
        for op in steps
    )
