"""Partitioning for a target, where the scheduler and the cost model judge each merge."""

from dataclasses import replace

import pytest
from fusion.partitions import fused, graph_of, groups, refusals, rules_used
from support import assert_right

import codegen
from codegen import ArgumentError, Builder, FusionOptions
from codegen.gen.fusion.rules import CLASSIC_RULES, Rule
from codegen.gen.running.samples import random_inputs

LARGE, SMALL = "f32[4096, 4096]", "bf16[64, 64]"
# The sum is needed along rows and along columns, which one kernel cannot do.
CROSSED = "s = x.sum(1, True); t = s.T; y = s + t"
SHARED = "e = x.exp(); s = e.sum(0, True); d = e - s; m = d.max(1, True); y = d / m"


def assert_runs(graph, fusion=None):
    inputs = random_inputs(graph, {})
    assert_right(graph, inputs, codegen.simulate(graph, "nvidia", fusion=fusion)(*inputs))


def test_several_reductions_and_outputs_share_a_kernel():
    program = "m = x.max(1, True); d = x - m; s = d.sum(1, True); y = d / s"
    (area,) = fused(graph_of(program, "m s y", x=LARGE)).areas
    assert area.exports == ("m", "s", "y")


def test_a_view_closes_no_cycle_because_it_is_copied():
    graph = graph_of("a = -x; t = a.T; y = a + t", x="f32[64, 64]")
    assert groups(fused(graph)) == ["a t y"]
    assert_runs(graph)


def test_what_cannot_be_scheduled_is_refused_with_the_reason():
    found = fused(graph_of(CROSSED, x=LARGE))
    assert groups(found) == ["s", "t y"]
    assert [r.refusal for r in refusals(found)] == ["the reduction s is used along different axes"]


def test_each_of_several_like_areas_names_its_own_node():
    builder = Builder()
    sums = [builder.input(f"x{n}", LARGE).sum(1, True, name=f"s{n}") for n in range(3)]
    found = fused(builder.build(*(s + s.T for s in sums)))
    assert [r.refusal.split()[2] for r in refusals(found)] == ["s0", "s1", "s2"]
    assert [area.exports[0] for area in found.areas if len(area.nodes) == 1] == ["s0", "s1", "s2"]


def test_a_merge_that_is_modelled_slower_is_refused():
    """One kernel would have to hold whole columns and whole rows."""
    found = fused(graph_of(SHARED, x=LARGE))
    assert len(found.areas) == 2
    assert refusals(found)[0].refusal.startswith("modelled slower")


def test_a_cheap_value_is_recomputed_rather_than_stored():
    graph = graph_of(SHARED, x=LARGE)
    found = fused(graph)
    assert "recompute" in rules_used(found)
    assert all("e" in area.split() for area in groups(found))
    assert not any("e" in area.exports for area in found.areas)
    assert "e" in fused(graph, FusionOptions(recompute=False)).areas[0].exports


def test_an_area_that_is_recomputed_whole_saves_its_launch():
    graph = graph_of("e = x.exp(); s = e.sum(1); y = e.max(0)", "s y")
    options = FusionOptions(rules=())
    assert groups(fused(graph, options)) == ["e s", "e y"]
    assert groups(fused(graph, replace(options, recompute=False))) == ["e", "s", "y"]
    assert_runs(graph, options)


def test_a_returned_value_is_not_recomputed():
    assert "recompute" not in rules_used(fused(graph_of(SHARED, "e y", x=LARGE)))


@pytest.mark.parametrize("target", ["nvidia", "amd", "linalg"])
def test_small_independent_ops_share_a_launch(target):
    graph = graph_of("a = x.exp(); y = v.sum()", "a y")
    assert rules_used(fused(graph, target_name=target)) == ["side by side"]
    assert len(codegen.emit(graph, target).kernels) == 1
    apart = FusionOptions.without(["side-by-side"])
    assert len(codegen.emit(graph, target, fusion=apart).kernels) == 2


def test_ops_side_by_side_keep_their_results():
    assert_runs(graph_of("a = x.exp(); y = v.sum()", "a y"))


def test_large_independent_ops_stay_apart():
    assert groups(fused(graph_of("a = x.exp(); y = -z", "a y", x=LARGE, z=LARGE))) == ["a", "y"]


def test_a_rule_of_the_users_is_judged_like_the_rest():
    options = FusionOptions([Rule("mine", lambda area, _: area.producers)], recompute=False)
    found = fused(graph_of(f"x = z.exp(); {CROSSED}", z=LARGE), options)
    assert groups(found) == ["x s", "t y"]
    assert {decision.rule for decision in found.decisions} == {"mine"}


def test_the_cap_leaves_no_seams_in_a_long_model():
    """Whatever its place, each layer gets the same kernels."""

    def layers(max_ops):
        builder = Builder()
        x = builder.input("x", LARGE)
        for _ in range(6):
            s = x.exp().sum(1, True)
            x = (s + s.T).max(1, True) * x
        return groups(fused(builder.build(x), FusionOptions(max_ops=max_ops)))

    assert len(layers(7)) == len(layers(200))


def test_the_products_in_a_row_are_limited():
    graph = graph_of("a = x.matmul(w); c = a.matmul(w); y = c.matmul(w)", x=SMALL, w=SMALL)
    found = fused(graph, FusionOptions(max_products=1))
    assert groups(found) == ["a", "c", "y"]
    assert {r.refusal for r in refusals(found)} >= {"it would chain more products than 1"}
    assert len(fused(graph).areas) == 2


def test_switching_off_an_unknown_rule_lists_the_known():
    with pytest.raises(ArgumentError, match=f"no fusion rule 'magic'.*{CLASSIC_RULES[0].name}"):
        FusionOptions.without(["magic"])
