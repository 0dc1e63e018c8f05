"""Writes the tables of docs/testing.md from the counts saved in docs/results/campaign.json."""

import json

from write_benchmark_docs import DOCS, with_tables

_COUNTS = {
    "Passed": "passed",
    "Refused": "refused",
    "Failed": "failed",
    "Most forced": "schedules",
    "Plans": "plans",
    "Every schedule": "under_every_schedule",
    "By range": "rerounded",
}


def counts_table(saved):
    lines = [f"| Check | Seeds | {' | '.join(_COUNTS)} |", "|---|---|" + "--:|" * len(_COUNTS)]
    for name, found in saved.items():
        label = f"`{name}`" + (f", {found['device']}" if "device" in found else "")
        counts = (f"{found[key]:,}" if key in found else "" for key in _COUNTS.values())
        lines.append(f"| {label} | {found['seeds']} | {' | '.join(counts)} |")
    return "\n".join(lines)


def refusals_table(saved):
    rows = [
        f"| `{name}` | {reason} | {count} |"
        for name, found in saved.items()
        for reason, count in found["refusals"].items()
    ]
    return "\n".join(
        [
            "| Check | Reason for refusing | Graphs |",
            "|---|---|--:|",
            *(rows or ["| all | none | 0 |"]),
        ]
    )


def pages():
    saved, page = json.loads((DOCS / "results" / "campaign.json").read_text()), DOCS / "testing.md"
    tables = {"campaign": counts_table(saved), "refusals": refusals_table(saved)}
    return {page: with_tables(page, tables)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
