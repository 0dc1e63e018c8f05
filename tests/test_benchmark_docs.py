"""The published figures are those of the saved runs."""

import json
import statistics

from support import ROOT
from workloads import WORKLOADS
from write_benchmark_docs import DOCS, pages


def test_the_tables_and_the_chart_come_from_the_saved_results():
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale"


def test_the_headline_is_the_mean_of_every_workload_beside_its_peers():
    saved = json.loads((DOCS / "results" / "workloads.json").read_text())
    rows = saved["rows"]
    assert saved["peers_from_this_run"] and rows.keys() == WORKLOADS.keys()
    assert all(row["right"] for row in rows.values())
    mean = statistics.geometric_mean(row["speedup"] for row in rows.values())
    assert f"**{mean:.2f}x**" in (ROOT / "README.md").read_text(encoding="utf-8")
