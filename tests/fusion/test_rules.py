"""The partitioner called alone: worked examples, each rule, and the checks on every merge."""

import gc
import re

import pytest
from fusion.partitions import graph_of, groups, refusals, rules_used
from support import ROOT

from codegen import Builder
from codegen.gen.fusion.areas import AreaGraph, Edge, Mode
from codegen.gen.fusion.dataflow import Dataflow, OpClass
from codegen.gen.fusion.driver import partition
from codegen.gen.fusion.rules import CLASSIC_RULES, RULES, Rule

SOFTMAX = "e = x.exp(); s = e.sum(-1, True); y = e / s"
DIAMOND = "a = -x; t = a.T; y = a + t"
SCALED = "r = v.sqrt(); e = x.exp(); y = e * r"
SQUARE = "f32[8, 8]"


def only(*names):
    return [rule for rule in RULES if rule.name in names]


def first_areas(graph):
    dataflow = Dataflow(graph, copy_views=False)
    return AreaGraph(dataflow, dataflow.owned).owner


def negations(count):
    builder = Builder()
    value = builder.input("x", "f32[8, 64]")
    for _ in range(count):
        value = -value
    return builder.build(value)


def test_a_reduction_takes_its_prologue_and_epilogue():
    found = partition(graph_of(SOFTMAX))
    (area,) = found.areas
    assert (area.op_class, area.mode, area.exports) == (OpClass.REDUCE, Mode.COMPOSITE, ("y",))
    assert rules_used(found) == ["reduce prologue fan-in", "reduce epilogue"]


def test_a_merge_that_would_close_a_cycle_is_refused():
    found = partition(graph_of(DIAMOND, x=SQUARE))
    assert groups(found) == ["a", "t", "y"]
    (refusal,) = refusals(found)
    assert set(refusal.ops) == {"a", "y"} and "cycle" in refusal.refusal


def test_a_small_operand_sinks_into_its_consumer():
    found = partition(graph_of(SCALED))
    assert [area.op_class for area in found.areas] == [OpClass.BROADCAST]
    assert rules_used(found) == ["pointwise fan-in", "sink chain"]


def test_a_small_operand_that_is_returned_stays_apart():
    assert groups(partition(graph_of(SCALED, "r y"))) == ["r", "e y"]


def test_two_reductions_stay_apart_under_the_classic_rules():
    program = "s = x.sum(-1, True); d = x - s; q = d * d; w = q.sum(-1, True); r = w.rsqrt()"
    graph = graph_of(f"{program}; y = d * r")
    assert groups(partition(graph)) == ["s", "d q w r y"]
    assert groups(partition(graph, RULES)) == ["s d q w r y"]


def test_a_long_chain_is_cut_at_the_cap():
    found = partition(negations(450))
    assert [len(area.nodes) for area in found.areas] == [200, 200, 50]
    assert [r.refusal for r in refusals(found)] == [
        "together they would have more than 200 ops"
    ] * 2


def test_the_cap_is_an_option():
    assert [len(area.nodes) for area in partition(negations(7), max_ops=3).areas] == [3, 3, 1]


def test_a_chain_deeper_than_the_stack():
    assert len(partition(negations(5000)).areas) == 25


@pytest.mark.parametrize(
    ("rule", "program", "expected"),
    [
        ("reshape", "e = x.exp(); r = e.reshape([512]); y = -r", ["e", "r y"]),
        ("reshape", "e = x.exp(); r = e.reshape([512]); y = r.sum()", ["e r", "y"]),
        ("pointwise chain", "a = -x; c = a.exp(); d = c.sqrt(); y = c + d", ["a c", "d", "y"]),
        ("pointwise fan-in", "a = -x; c = x.exp(); y = a + c", ["a c y"]),
        ("pointwise fan-in", "k = b.full([], 2.0); y = k.broadcast_to([8])", ["k y"]),
        ("reduce prologue chain", "e = x.exp(); y = e.sum(-1)", ["e y"]),
        ("reduce prologue chain", SOFTMAX, ["e", "s", "y"]),
        ("sink chain", "r = v.sqrt(); y = x * r", ["r y"]),
        ("sink fan-out", "r = v.sqrt(); a = x * r; c = x - r; y = a / c", ["r a c y"]),
        ("reduce epilogue", "s = x.sum(-1); y = s.sqrt()", ["s y"]),
        ("reduce epilogue", "s = x.sum(-1); y = s.reshape([2, 4])", ["s", "y"]),
        ("slice", "h = x[:4]; y = h.exp()", ["h y"]),
        ("any producer", "t = x.T; y = t.sum(0)", ["t y"]),
        ("shared operand", "s = x.sum(0); m = x.max(0); y = s + m", ["s m", "y"]),
    ],
)
def test_each_rule_alone(rule, program, expected):
    found = partition(graph_of(program), only(rule))
    assert groups(found) == expected
    assert set(rules_used(found)) <= {rule}


def test_an_area_exports_what_is_returned_or_read_outside():
    graph = graph_of("a = -x; c = a.exp(); d = c.sqrt(); y = c.T", "d y")
    assert [area.exports for area in partition(graph).areas] == [("c", "d"), ("y",)]


def test_only_lone_moves_and_casts_are_basic():
    graph = graph_of("t = x.T; c = t.cast('f16'); u = c.T; y = u.exp()")
    assert [area.mode for area in partition(graph).areas] == [*[Mode.BASIC] * 3, Mode.COMPOSITE]


def test_ties_fall_to_the_lowest_number():
    graph = graph_of("a = -x; c = x > 0; d = x.exp(); y = c.where(d, a)")
    assert groups(partition(graph, max_ops=3)) == ["d", "a c y"]


def test_a_rule_that_ignores_cycles_cannot_close_one():
    reckless = Rule("skip", lambda area, areas: [areas.owner["y"]] * (area.lead.name == "a"))
    found = partition(graph_of(DIAMOND, x=SQUARE), [reckless])
    assert groups(found) == ["a", "t", "y"]
    assert [(r.rule, "cycle" in r.refusal) for r in refusals(found)] == [("skip", True)]


def test_reachability_follows_earlier_merges():
    """Only once `a` and `c` are one area does a path lead from `p` to `q`."""
    graph = graph_of("p = -x; c = x.exp(); a = p.sqrt(); q = c + p", "a q", x=SQUARE)
    dataflow = Dataflow(graph, copy_views=False)
    areas = AreaGraph(dataflow, dataflow.owned)
    p, c, a, q = map(areas.owner.__getitem__, "pcaq")
    assert areas.is_safe(p, q)
    areas.merge(a, c)
    assert not areas.is_safe(p, q) and areas.merge(p, q) is None


def test_a_vector_times_an_input_is_a_broadcast():
    area = first_areas(graph_of("r = v.sqrt(); y = x * r"))["y"]
    assert (area.op_class, *area.producers.values()) == (OpClass.BROADCAST, Edge.BROADCAST)


@pytest.mark.parametrize("product", ["e * k", "k * e"])
def test_a_scalar_operand_is_no_broadcast_in_either_place(product):
    area = first_areas(graph_of(f"e = x.exp(); k = v.sum(); y = {product}"))["y"]
    assert area.op_class is OpClass.ELEMWISE
    assert set(area.producers.values()) == {Edge.INJECTIVE}


def test_a_scalar_beside_a_vector_leaves_a_broadcast():
    area = first_areas(graph_of("e = x.exp(); k = v.sum(); r = -v; y = e.fma(k, r)"))["y"]
    assert area.op_class is OpClass.BROADCAST
    assert list(area.producers.values()) == [Edge.INJECTIVE, Edge.BROADCAST, Edge.BROADCAST]


def test_the_cap_drops_an_all_or_none_match_whole():
    graph = graph_of("r = v.sqrt(); a = x * r; c = x - r; d = x + r", "a c d")
    assert groups(partition(graph, max_ops=4)) == ["r a c d"]
    assert groups(partition(graph, max_ops=3)) == ["r", "a", "c", "d"]


@pytest.mark.parametrize("op", ["sum", "max", "min", "prod"])
def test_every_reduction_is_of_the_reduce_class(op):
    (area,) = partition(graph_of(SOFTMAX.replace("sum", op))).areas
    assert area.op_class is OpClass.REDUCE


@pytest.mark.parametrize(("other", "count"), [("4 * n", 1), ("4 * m", 3)])
def test_sizes_are_compared_symbolically(other, count):
    program = "k = z.sqrt(); a = x * k; c = w * k"
    graph = graph_of(program, "a c", x="f32[n, 4]", u="f32[m]", w=f"f32[{other}]", z="f32[]")
    assert len(partition(graph).areas) == count


def test_a_judge_can_refuse_and_its_reason_is_kept():
    def judge(parts):
        return "no divisions" if any("y" in part for part in parts) else None

    found = partition(graph_of(SOFTMAX), judge=judge)
    assert groups(found) == ["e s", "y"]
    assert [(r.rule, r.refusal) for r in refusals(found)] == [("reduce epilogue", "no divisions")]


def test_a_rule_can_be_switched_off():
    rules = [rule for rule in CLASSIC_RULES if rule.name != "reduce epilogue"]
    assert groups(partition(graph_of(SOFTMAX), rules)) == ["e s", "y"]
    assert groups(partition(graph_of(SOFTMAX), ())) == ["e", "s", "y"]


def test_a_rule_may_repeat_a_partner_or_propose_the_area_itself():
    sloppy = Rule("sloppy", lambda area, _: [area, *area.producers, *area.producers])
    found = partition(graph_of(SOFTMAX), [sloppy])
    assert (groups(found), rules_used(found)) == (["e s y"], ["sloppy"] * 2)


def test_the_collector_is_left_as_it_was_even_if_a_rule_fails():
    before = gc.get_threshold()
    with pytest.raises(ZeroDivisionError):
        partition(graph_of(SOFTMAX), [Rule("broken", lambda *_: 1 / 0)])
    assert gc.get_threshold() == before


def test_the_documented_examples():
    page = (ROOT / "docs" / "analyses" / "partitioning.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert {len(kernel.ops) for kernel in names["bundle"].kernels} == {len(names["graph"].nodes)}
    assert all(f"| {rule.name} |" in page for rule in RULES)
