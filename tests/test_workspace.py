"""The simulators give each scratch buffer an array of its own, so its place is tested here."""

from itertools import combinations

import pytest

import codegen
from codegen.gen.pipeline import lower
from codegen.gen.targets import find_target
from codegen.gen.workspace import plan_workspaces


def residual_layers():
    b = codegen.Builder()
    x = b.input("x", "f16[n, 1024]")
    for layer in range(3):
        up, down = (b.input(f"{name}{layer}", "f16[1024, 1024]") for name in ("up", "down"))
        x = x + (x @ up).relu() @ down
    return b.build(x.sum(0))


@pytest.mark.parametrize("n", [1, 777])
def test_buffers_share_bytes_only_if_they_never_live_at_once(n):
    plan = lower(residual_layers(), find_target("nvidia")).plan
    workspace, lives, spans = plan_workspaces(plan)[None], {}, {}
    for buffer in workspace.offsets:
        uses = [number for number, kernel in enumerate(plan.kernels) if buffer in kernel.buffers]
        start = workspace.offsets[buffer].evaluate({"n": n})
        lives[buffer] = range(uses[0], uses[-1] + 1)
        spans[buffer] = range(start, start + buffer.type.nbytes.evaluate({"n": n}))
        assert start % 16 == 0 and spans[buffer].stop <= workspace.nbytes.evaluate({"n": n})

    def meeting(ranges):
        pairs = combinations(workspace.offsets, 2)
        return {
            (a, b) for a, b in pairs if ranges[a].start in ranges[b] or ranges[b].start in ranges[a]
        }

    assert meeting(spans) and meeting(lives)
    assert not meeting(spans) & meeting(lives)
