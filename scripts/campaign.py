"""Runs random graphs through the named checks, and shrinks each failure to a small graph file.

python scripts/campaign.py nvidia amd --seeds 0:5000 --jobs 16 --save docs/results/campaign.json
"""

import argparse
import json
import math
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from differential.cases import draw_case, read_case
from differential.checks import CHECKS
from differential.shrinking import shrink
from differential.workers import Worker

from codegen.gen.atomic import replace_file

_STATUSES = ("passed", "refused", "failed")


def kind_of(cause):
    """Without the names and numbers that differ between graphs."""
    return re.sub(r"'[^']*'|\w*\d[\w.+-]*", "_", cause.partition("\n")[0])


class Campaign:
    """One check over a range of seeds."""

    def __init__(self, name, options):
        self._name, self._check, self._options = name, CHECKS[name], options
        self._seeds, self._lock = iter(options.seeds), threading.Lock()
        self._deadline = time.monotonic() + options.seconds
        self._replies = {}

    def run(self):
        with ThreadPoolExecutor(self._options.jobs) as pool:
            try:
                for job in [pool.submit(self._work) for _ in range(self._options.jobs)]:
                    job.result()
            finally:
                self._deadline = 0
        return self._summary()

    def _next_seed(self):
        with self._lock:
            return next(self._seeds, None) if time.monotonic() < self._deadline else None

    def _work(self):
        with closing(Worker(self._name, self._options.patience)) as worker:
            for seed in iter(self._next_seed, None):
                request = {"arch": self._check.arch(seed), "forced": self._options.schedules}
                reply = self._replies[seed] = worker.ask(seed=seed, **request)
                if reply["status"] == "unable":
                    sys.exit(f"{self._name}: {reply['cause']}")
                if reply["status"] != "passed":
                    cause = " ".join(reply["cause"].split())[:200]
                    print(f"{self._name} {seed} {reply['status']}: {cause}\n", end="", flush=True)
                if reply["status"] == "failed" and self._options.keep:
                    self._keep(worker, seed, request, reply["cause"])

    def _keep(self, worker, seed, request, cause):
        def still_fails(case):
            reply = worker.ask(text=case.text(), **request)
            return reply["status"] == "failed" and reply["cause"][:5] == cause[:5]

        case = draw_case(seed, self._check.missing_dtypes)
        case = case if cause.startswith("hang") else shrink(case, still_fails)
        self._options.keep.mkdir(parents=True, exist_ok=True)
        text = case.text(check=self._name, arch=request["arch"])
        replace_file(self._options.keep / f"{self._name}_{seed}.yaml", text.encode())

    def _summary(self):
        replies = dict(sorted(self._replies.items()))
        counts = Counter(dict.fromkeys(_STATUSES, 0))
        for reply in replies.values():
            counts.update({reply["status"]: 1, **reply.get("counts", {})})
        seconds = sum(reply.get("cpu_seconds", 0) for reply in replies.values())
        refusals = (kind_of(r["cause"]) for r in replies.values() if r["status"] == "refused")
        start = self._options.seeds.start
        return {
            "seeds": f"{start}:{start + len(replies)}",
            "schedules": self._options.schedules or self._check.forced,
            **counts,
            "cpu_seconds_a_case": round(seconds / max(len(replies), 1), 2),
            "refusals": dict(Counter(refusals)),
            "failed_seeds": [seed for seed, r in replies.items() if r["status"] == "failed"],
            **({"device": _device()} if self._check.needs_gpu else {}),
        }


def _device():
    import torch

    return torch.cuda.get_device_name()


def save(path, results):
    """Other checks' results stay."""
    saved = json.loads(path.read_text()) if path.exists() else {}
    merged = {name: found for name in CHECKS if (found := results.get(name, saved.get(name)))}
    replace_file(path, (json.dumps(merged, indent=2) + "\n").encode())


def replay(path, options):
    text = path.read_text(encoding="utf-8")
    notes = read_case(text)[1]
    with closing(Worker(notes["check"], options.patience)) as worker:
        reply = worker.ask(text=text, arch=notes["arch"], forced=options.schedules)
    print(path, reply["status"], reply.get("cause", ""))
    return reply["status"] == "passed"


def parse(arguments):
    def seed_range(text):
        start, stop = map(int, text.split(":"))
        if not 0 <= start < stop:
            raise ValueError(text)
        return range(start, stop)

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    add("--seeds", type=seed_range, default=range(100), metavar="START:STOP")
    add("--jobs", type=int, default=1, help="worker processes")
    add("--schedules", type=int, help="the most forced schedules for a graph")
    add("--seconds", type=float, default=math.inf, help="start no more cases of a check after this")
    add("--patience", type=float, default=300, help="seconds after which a case has hung")
    add("--keep", type=Path, metavar="DIR", help="shrink each failure, and write it here")
    add("--save", type=Path, metavar="JSON", help="put the counts beside those already there")
    add("--merge", type=Path, nargs="+", default=[], metavar="JSON", help="counts to save too")
    add("--replay", type=Path, nargs="+", default=[], metavar="FILE", help="kept cases to run")
    options = parser.parse_args(arguments)
    for name in set(options.checks) - CHECKS.keys():
        parser.error(f"there is no check {name!r}; choose from {', '.join(CHECKS)}")
    if not (options.checks or options.replay or options.merge):
        parser.error("name a check")
    if options.merge and not options.save:
        parser.error("--merge needs --save")
    return options


def main(arguments=None):
    options = parse(arguments)
    passes = [replay(path, options) for path in options.replay]
    for path in options.merge:
        save(options.save, json.loads(path.read_text()))
    for name in options.checks:
        summary = Campaign(name, options).run()
        print(name, json.dumps(summary), flush=True)
        passes.append(summary["passed"] and not summary["failed"])
        if options.save:
            save(options.save, {name: summary})
    return int(not all(passes))


if __name__ == "__main__":
    sys.exit(main())
