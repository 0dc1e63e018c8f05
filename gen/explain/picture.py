"""An explanation as an SVG of the graph, coloured by kernel."""

from __future__ import annotations

import colorsys
from dataclasses import dataclass
from itertools import pairwise

from ...ir.names import printable
from ..render import render
from .layout import Point, lay_out
from .model import Explanation, NodeReport
from .text import count, show_modelled

_MARGIN = 24
_HEADER = 84
_BOX_HEIGHT = 40
_LETTER = 7.3  # The width of a letter at 12 px in a monospaced font.
_LONGEST_LABEL = 36
_MOST_BADGES = 3
_MOST_IN_LEGEND = 24
_LEGEND_PITCH = 40


@dataclass(frozen=True)
class _Colour:
    fill: str
    line: str


@dataclass(frozen=True)
class _Box:
    node: NodeReport
    kind: str
    title: str
    detail: str
    left: int
    top: int
    width: int
    colour: _Colour | None
    badges: list[tuple[int, str, _Colour]]  # The centre, label and colour of each.

    @property
    def middle(self) -> int:
        return self.width // 2


def _colour(kernel: int) -> _Colour:
    """Steps of the golden angle keep the hues of nearby kernels far apart."""

    def shade(lightness: float, saturation: float) -> str:
        rgb = colorsys.hls_to_rgb((0.59 + 0.382 * kernel) % 1, lightness, saturation)
        return "#" + bytes(round(255 * part) for part in rgb).hex()

    return _Colour(shade(0.89, 0.75), shade(0.36, 0.6))


def _label(text: str) -> str:
    """A long name keeps its end, which is where names in a model differ."""
    text = printable(text)
    return text if len(text) <= _LONGEST_LABEL else "…" + text[1 - _LONGEST_LABEL :]


def _detail(node: NodeReport) -> str:
    text = node.type if node.op == "input" else f"{node.op} {node.type}"
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _path(points: list[Point]) -> str:
    """Leaves and reaches each point vertically."""
    moves = [f"M{points[0][0]:.0f} {points[0][1]:.0f}"]
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (y0 + y1) / 2
        curve = f"C{x0:.0f} {middle:.0f} {x1:.0f} {middle:.0f} {x1:.0f} {y1:.0f}"
        moves.append(f"V{y1:.0f}" if round(x0) == round(x1) else curve)
    return "".join(moves)


def _box(node: NodeReport, centre: Point, width: int) -> _Box:
    badges = [(str(kernel), _colour(kernel)) for kernel in node.kernels]
    if len(badges) > _MOST_BADGES:
        badges[_MOST_BADGES - 1 :] = [("…", badges[-1][1])]
    first = width + 8 - 24 * len(badges)
    return _Box(
        node,
        kind="input" if node.op == "input" else "op" if node.kernels else "idle",
        title=_label(node.name),
        detail=_detail(node),
        left=round(centre[0] - width / 2),
        top=round(centre[1] - _BOX_HEIGHT / 2),
        width=width,
        colour=_colour(node.kernels[0]) if node.kernels else None,
        badges=[(first + 24 * place, *badge) for place, badge in enumerate(badges)],
    )


def draw(explanation: Explanation) -> str:
    nodes, kernels = explanation.nodes, explanation.kernels
    number = {node.name: position for position, node in enumerate(nodes)}
    letters = (max(len(_label(node.name)), len(_detail(node)) * 5 / 6, 8) for node in nodes)
    widths = [round(length * _LETTER) + 22 for length in letters]
    layout = lay_out([[number[o] for o in node.operands] for node in nodes], widths, _BOX_HEIGHT)

    edges = []
    for (operand, user), points in layout.routes.items():
        made, used = nodes[operand].kernels, nodes[user].kernels
        is_stored = made and used and set(made).isdisjoint(used)
        x, y = points[-1]
        edges.append(("stored" if is_stored else "plain", _path([*points[:-1], (x, y - 6)])))

    sizes = "".join(f", {name}={value}" for name, value in explanation.sizes.items())
    where = f"{explanation.target} {explanation.arch}{sizes}"
    title = f"{_label(explanation.name)} for {where}: {count(len(kernels), 'kernel')}"
    summary = show_modelled(explanation.modelled)
    legend = [
        (place * _LEGEND_PITCH, _colour(place), kernel.name, show_modelled(kernel.modelled))
        for place, kernel in enumerate(kernels[:_MOST_IN_LEGEND])
    ]
    key_top = len(legend) * _LEGEND_PITCH + 24 * (len(kernels) > len(legend))
    legend_width = 36 + max([280, *(max(len(a), len(b) * 5 / 6) * _LETTER for *_, a, b in legend)])
    graph_left = round(2 * _MARGIN + legend_width)
    widest = max(
        graph_left + layout.width, _MARGIN + _LETTER * max(len(title) * 4 / 3, len(summary))
    )
    return render(
        "explain/graph.svg.j2",
        width=round(widest) + _MARGIN,
        height=round(_HEADER + max(layout.height, key_top + 100)) + _MARGIN,
        margin=_MARGIN,
        header=_HEADER,
        graph_left=graph_left,
        key_top=key_top,
        box_height=_BOX_HEIGHT,
        title=title,
        summary=summary,
        legend=legend,
        unlisted=len(kernels) - len(legend),
        boxes=list(map(_box, nodes, layout.centres, widths)),
        outputs=set(explanation.outputs),
        edges=edges,
    )
