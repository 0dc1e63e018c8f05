"""Branches and loops. Graphs have neither, so a branch is chosen or both run, and loops unroll."""

from __future__ import annotations

from collections.abc import Sequence

from ....ir.builder import Value
from ....ir.errors import UnsupportedError
from .rule import Call, fixed, rule

MAX_ITERATIONS = 64
_TOO_LONG = f"a loop is unrolled, so it must run from 1 to {MAX_ITERATIONS} times"


@rule("If")
def _branch(call: Call, condition: Value) -> list[Value]:
    if condition.name in call.builder.known:
        return call.subgraph(
            call["then_branch" if call.number(condition, "condition") else "else_branch"], ()
        )
    pairs = list(
        zip(*(call.subgraph(call[f"{side}_branch"], ()) for side in ("then", "else")), strict=True)
    )
    if any(a.type != b.type for a, b in pairs):
        raise UnsupportedError("its branches differ in shape, and its condition is not constant")
    return [condition.reshape(()).where(a, b) for a, b in pairs]


def _stacked(call: Call, steps: Sequence[Sequence[Value]]) -> list[Value]:
    axes, backwards = call["scan_output_axes"], call["scan_output_directions"]
    return [
        call.builder.stack(
            parts[::-1] if backwards and backwards[n] else parts, axis=axes[n] if axes else 0
        )
        for n, parts in enumerate(zip(*steps, strict=True))
    ]


@rule("Loop")
def _loop(
    call: Call, trips: Value | None = None, condition: Value | None = None, *initial: Value
) -> list[Value]:
    limit = None if trips is None else call.number(trips, "trip count")
    going, state = call.builder.full((), True) if condition is None else condition, list(initial)
    steps: list[list[Value]] = []
    repeats = min(limit, MAX_ITERATIONS) if limit and condition is None else 1
    while len(steps) != limit and (condition is None or call.number(going, "condition")):
        if len(steps) == MAX_ITERATIONS:
            raise UnsupportedError(_TOO_LONG)
        inputs = [call.builder.full((), len(steps)), going, *state]
        going, *results = call.subgraph(call["body"], inputs, repeats)
        state = results[: len(state)]
        steps.append(results[len(state) :])
    if not steps and call.output_count > len(state):
        raise UnsupportedError(_TOO_LONG)
    return [*state, *_stacked(call, steps)]


@rule("Scan")
def _scan(call: Call, *inputs: Value) -> list[Value]:
    count = call["num_scan_inputs"]
    state, scanned = list(inputs[:-count]), inputs[-count:]
    axes, backwards = (call[f"scan_input_{what}"] or [0] * count for what in ("axes", "directions"))
    (length,) = {fixed(x.shape[a], "its length") for x, a in zip(scanned, axes, strict=True)}
    if not 0 < length <= MAX_ITERATIONS:
        raise UnsupportedError(_TOO_LONG)
    steps = []
    for step in range(length):
        items = (
            x.select(axis, length - 1 - step if back else step)
            for x, axis, back in zip(scanned, axes, backwards, strict=True)
        )
        results = call.subgraph(call["body"], [*state, *items], length)
        state = results[: len(state)]
        steps.append(results[len(state) :])
    return [*state, *_stacked(call, steps)]
