"""An explanation as text."""

from __future__ import annotations

from ..render import render
from .model import Explanation, Modelled


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _bytes(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1000
    return f"{number:,.2f} TB"


def show_modelled(modelled: Modelled) -> str:
    ratio = modelled.bytes / modelled.floor_bytes if modelled.floor_bytes else 1
    floor = f"{ratio:.2f}x the floor of {_bytes(modelled.floor_bytes)}"
    return f"modelled: {modelled.time_us:,.1f} us, moving {_bytes(modelled.bytes)}, {floor}"


def describe(explanation: Explanation, programs: bool) -> str:
    # For each kernel, the rules that joined each pair of nodes, or the steps of one.
    merges: list[dict[tuple[str, ...], list[str]]] = [{} for _ in explanation.kernels]
    for merge in explanation.merges:
        merges[merge.kernel].setdefault(tuple(dict.fromkeys(merge.nodes)), []).append(merge.rule)
    return render(
        "explain/report.txt.j2",
        explanation=explanation,
        merges=merges,
        idle=[node.name for node in explanation.nodes if node.op != "input" and not node.kernels],
        programs=programs,
        count=count,
        show_modelled=show_modelled,
    )
