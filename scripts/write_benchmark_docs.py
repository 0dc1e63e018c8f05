"""Writes the tables and the chart of docs/benchmarks.md from the results saved in docs/results/."""

import json
import math
import re
import statistics
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
PEERS = ("eager", "compile", "max-autotune")
MODEL_PEERS = ("compile", "reduce-overhead", "max-autotune")
MODEL_OURS = ("codegen", "codegen-graphs")

_ROW, _LABELS, _DOUBLING = 18, 190, 130  # In pixels.
_NO_RUN = "| No run is saved yet |\n|---|"


def _score(rows):
    return f"**{statistics.geometric_mean(row['speedup'] for row in rows):.2f}x**"


def workload_table(rows):
    ours = [key for key in ("codegen", "tuned") if all(key in row for row in rows.values())]

    def speedup(row, key):
        return min(row[peer] for peer in PEERS) / row[key]

    def means(title, members):
        scores = (_score({"speedup": speedup(row, key)} for row in members) for key in ours)
        return f"| **{title}** | geometric mean | | | |" + "".join(f" | {s} |" for s in scores)

    lines = [
        "| Group | Workload | Eager | compile | max-autotune |"
        + "".join(f" {key} | Speed-up |" for key in ours),
        "|---|---|--:|--:|--:|" + "--:|--:|" * len(ours),
    ]
    for group in dict.fromkeys(row["group"] for row in rows.values()):
        members = {name: row for name, row in rows.items() if row["group"] == group}
        for name, row in members.items():
            cells = [f"{row[key]:.1f}" for key in PEERS]
            for key in ours:
                cells += [
                    f"{row[key]:.1f}",
                    f"{speedup(row, key):.2f}x" if row["right"] else "WRONG",
                ]
            lines.append(f"| {group} | {name} | {' | '.join(cells)} |")
        lines.append(means(group, members.values()))
    lines.append(means("all", rows.values()))
    return "\n".join(lines)


def product_table(rows):
    lines = ["| Work | Against | Theirs | codegen | Speed-up |", "|---|---|--:|--:|--:|"]
    for peer in dict.fromkeys(row["against"] for row in rows.values()):
        members = {name: row for name, row in rows.items() if row["against"] == peer}
        for name, row in members.items():
            times = f"{row['peer']:.1f} | {row['codegen']:.1f}"
            lines.append(f"| {name} | {peer} | {times} | {row['speedup']:.2f}x |")
        if len(members) > 1:
            lines.append(f"| geometric mean | {peer} | | | {_score(members.values())} |")
    return "\n".join(lines)


def size_table(rows):
    """Each count of tokens, and the time with a run-time count over that with a fixed one."""

    def cell(row):
        ratio = f"{row['ratio']:.2f}" if row["right"] else "WRONG"
        return f"{row['tokens']}: " + (ratio if row["ratio"] <= 1.05 else f"**{ratio}**")

    lines = ["| Workload | Tokens: run-time over fixed |", "|---|---|"]
    lines += (f"| {name} | {'; '.join(map(cell, own))} |" for name, own in rows.items())
    ratios = [row["ratio"] for own in rows.values() for row in own]
    within = f"{sum(ratio <= 1.05 for ratio in ratios)} of {len(ratios)} are within 5%"
    lines.append(f"| geometric mean | **{statistics.geometric_mean(ratios):.2f}**; {within} |")
    return "\n".join(lines)


def model_table(rows):
    """A contestant that did not run leaves its cell empty."""
    times = " | ".join(["Eager", *MODEL_PEERS, *MODEL_OURS])
    lines = [
        f"| Model | {times} | Speed-up | In our kernels | Error | Cold start | compile's |",
        "|---" + "|--:" * 11 + "|",
    ]
    inference = []
    for title, row in rows.items():
        peers, ours = ([row[c] for c in side if c in row] for side in (MODEL_PEERS, MODEL_OURS))
        best = min(ours, key=lambda run: run["ms"], default={})
        rivals = [run["ms"] for run in peers] + [best.get("eager")]
        ratio = min(rivals) / best["ms"] if peers and ours else None
        inference += [{"speedup": ratio}] if ratio and "training" not in title else []
        cells = [
            (best.get("eager"), "{:.2f}"),
            *((row.get(name, {}).get("ms"), "{:.2f}") for name in (*MODEL_PEERS, *MODEL_OURS)),
            (ratio, "{:.2f}x"),
            (best.get("share"), "{:.1%}"),
            (max((run["error"] for run in ours), default=None), "{:.2f}"),
            *((row.get(name, {}).get("cold"), "{:.1f} s") for name in ("codegen", "compile")),
        ]
        shown = (form.format(value) if value is not None else "" for value, form in cells)
        lines.append(f"| {title} | {' | '.join(shown)} |")
    if inference:
        lines.append(f"| **inference**, geometric mean {'| ' * 7}{_score(inference)} | | | | |")
    return "\n".join(lines)


def compile_table(rows):
    keys = {
        "codegen": "compile_seconds",
        "torch.compile": "compile seconds",
        "torch.compile, max-autotune": "max-autotune seconds",
    }
    totals = (
        f"| {name} | {sum(row[key] for row in rows.values()):.0f} |"
        for name, key in keys.items()
        if all(key in row for row in rows.values())
    )
    return "\n".join([f"| Compiler | Seconds for all {len(rows)} |", "|---|--:|", *totals])


def chart(rows):
    """A bar for each speed-up, on a scale of doublings that starts at 1x."""
    zero, bottom = _LABELS + _DOUBLING // 4, _ROW * (len(rows) + 1)
    doublings = math.ceil(math.log2(max(row["speedup"] for row in rows.values())))
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for step in range(doublings + 1):
        x = zero + step * _DOUBLING
        parts.append(f'<path d="M{x} {_ROW}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x}" y="12" text-anchor="middle">{2**step}x</text>')
    for number, (name, row) in enumerate(rows.items(), 1):
        y, end = number * _ROW, zero + round(math.log2(row["speedup"]) * _DOUBLING)
        colour = "#2a6fb0" if end >= zero else "#c0392b"
        parts += [
            f'<text x="{_LABELS}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<path d="M{zero} {y + 9}H{end}" stroke="{colour}" stroke-width="12"/>',
            f'<text x="{max(zero, end) + 4}" y="{y + 13}">{row["speedup"]:.2f}</text>',
        ]
    size = f'width="{zero + doublings * _DOUBLING + 40}" height="{bottom + 6}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *parts, "</svg>", ""])


def with_tables(page, tables):
    """The page's text, with each table under the comment that names it."""
    return re.sub(
        r"(<!-- table: (\w+) -->\n)(?:\|.*\n)*",
        lambda match: f"{match[1]}{tables[match[2]]}\n",
        page.read_text(encoding="utf-8"),
    )


def pages():
    saved = {path.stem: json.loads(path.read_text()) for path in DOCS.glob("results/*.json")}
    workloads = saved["workloads"]["rows"]
    tables = {
        "workloads": workload_table(workloads),
        "unseen": workload_table(saved["unseen"]["rows"]) if "unseen" in saved else _NO_RUN,
        "products": product_table(saved["products"]["rows"]),
        "sizes": size_table(saved["sizes"]["rows"]),
        "models": model_table(saved["models"]["rows"]),
        "compiling": compile_table(workloads),
    }
    page = DOCS / "benchmarks.md"
    text = with_tables(page, tables)
    return {page: text, DOCS / "results" / "workloads.svg": chart(workloads)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
