"""Lays a graph out in rows, top to bottom, in time that grows with its nodes and edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean

Point = tuple[float, float]

_GAP = 18  # Between boxes in a row.
_LANE = 4  # The width that a passing edge takes.
_ROW_GAP = 34
_WIDEST_ROW = 32  # Further nodes move down a row.
_SWEEPS = 4


@dataclass(frozen=True)
class Layout:
    centres: list[Point]
    routes: dict[tuple[int, int], list[Point]]  # For each (operand, node), points to pass through.
    width: float
    height: float


def lay_out(operands: Sequence[Sequence[int]], widths: Sequence[float], height: float) -> Layout:
    """Nodes are numbered in dependency order. Their boxes have these widths, and one height."""
    row_of = _assign_rows(operands)
    above: list[list[int]] = [[] for _ in operands]
    widths = list(widths)
    # A value's long edges share one lane, with a slot in each row that it passes.
    lanes: list[list[int]] = [[node] for node in range(len(operands))]
    spare_slots = 20_000 + 8 * len(operands)
    edges = [(operand, node) for node, read in enumerate(operands) for operand in read]
    passed = {}
    for operand, node in sorted(edges, key=lambda edge: row_of[edge[1]] - row_of[edge[0]]):
        lane, span = lanes[operand], row_of[node] - row_of[operand]
        while len(lane) < span <= len(lane) + spare_slots:
            spare_slots -= 1
            above.append([lane[-1]])
            row_of.append(row_of[lane[-1]] + 1)
            widths.append(_LANE)
            lane.append(len(widths) - 1)
        passed[operand, node] = min(span, len(lane))
        above[node].append(lane[passed[operand, node] - 1])

    xs = _arrange(row_of, above, widths)
    left = min(x - width / 2 for x, width in zip(xs, widths, strict=True))
    pitch = height + _ROW_GAP
    centres = [(x - left, row * pitch + height / 2) for x, row in zip(xs, row_of, strict=True)]

    def ends(slot: int) -> tuple[Point, Point]:
        x, y = centres[slot]
        return (x, y - height / 2), (x, y + height / 2)

    routes = {}
    drawn = [1] * len(operands)  # How much of each lane an earlier, shorter edge has covered.
    for (operand, node), length in passed.items():
        first, *rest = lanes[operand][drawn[operand] - 1 : length]
        drawn[operand] = length
        ports = sorted(above[node], key=xs.__getitem__)
        place = ports.index(lanes[operand][length - 1]) - (len(ports) - 1) / 2
        x, y = ends(node)[0]
        port = x + place * min(14, widths[node] * 0.8 / len(ports)), y
        routes[operand, node] = [ends(first)[1], *(p for slot in rest for p in ends(slot)), port]
    right = max(x + width / 2 for (x, _), width in zip(centres, widths, strict=True))
    return Layout(centres[: len(operands)], routes, right, max(row_of) * pitch + height)


def _assign_rows(operands: Sequence[Sequence[int]]) -> list[int]:
    """Each node sits as low as its users allow, so that a weight is beside the op that reads it."""
    depth: list[int] = []
    for read in operands:
        depth.append(max((depth[operand] + 1 for operand in read), default=0))
    lowest: dict[int, int] = {}
    for node in reversed(range(len(operands))):
        depth[node] = lowest.get(node, depth[node])
        for operand in operands[node]:
            lowest[operand] = min(lowest.get(operand, depth[node]), depth[node] - 1)
    rows, row, filled, level = [0] * len(operands), 0, 0, 0
    for node in sorted(range(len(operands)), key=depth.__getitem__):
        if filled == _WIDEST_ROW or depth[node] != level:
            row, filled, level = row + 1, 0, depth[node]
        rows[node], filled = row, filled + 1
    return rows


def _arrange(row_of: list[int], above: list[list[int]], widths: list[float]) -> list[float]:
    """Sweeps down and up, moving each slot towards the mean of its neighbours in the last row."""
    rows: list[list[int]] = [[] for _ in range(max(row_of) + 1)]
    below: list[list[int]] = [[] for _ in above]
    for slot, number in enumerate(row_of):
        rows[number].append(slot)
        for neighbour in above[slot]:
            below[neighbour].append(slot)
    xs = [0.0] * len(row_of)

    def settle(row: list[int], pulls: list[list[list[int]]], *, reorder: bool) -> None:
        wish = {
            slot: fmean(near) if (near := [xs[n] for p in pulls for n in p[slot]]) else xs[slot]
            for slot in row
        }
        if reorder:
            row.sort(key=wish.__getitem__)
        centres = _spread([wish[slot] for slot in row], [widths[slot] for slot in row])
        for slot, x in zip(row, centres, strict=True):
            xs[slot] = x

    for _ in range(_SWEEPS):
        for row in rows:
            settle(row, [above], reorder=True)
        for row in reversed(rows):
            settle(row, [below], reorder=True)
    for _ in range(_SWEEPS):
        for row in (*rows, *reversed(rows)):
            settle(row, [above, below], reorder=False)
    return xs


def _spread(wishes: list[float], widths: list[float]) -> list[float]:
    """The centres nearest to `wishes` that keep their order and leave a gap between boxes."""
    gaps = ((a + b) / 2 + min(_GAP, max(a, b)) for a, b in pairwise(widths))
    offsets = list(accumulate(gaps, initial=0.0))
    runs: list[tuple[float, int]] = []  # Of boxes that touch: the sum of their wishes, and a count.
    for wish, offset in zip(wishes, offsets, strict=True):
        total, count = wish - offset, 1
        while runs and runs[-1][0] / runs[-1][1] > total / count:
            earlier, number = runs.pop()
            total, count = total + earlier, count + number
        runs.append((total, count))
    starts = (total / count for total, count in runs for _ in range(count))
    return [start + offset for start, offset in zip(starts, offsets, strict=True)]
