"""Reduction marking, called alone on hand-built functions."""

import re
from dataclasses import replace

import pytest
from support import ROOT

from codegen import ArgumentError, GraphError
from codegen.gen.targets.linalg.loops import to_loops
from codegen.gen.targets.linalg.marking import mark_reductions
from codegen.gen.targets.linalg.operator_types import classify
from codegen.gen.targets.linalg.printing import print_function
from codegen.gen.targets.linalg.program import (
    Alloc,
    Carry,
    Compute,
    For,
    Function,
    Generic,
    Load,
    MemRef,
    Output,
    Place,
    Range,
    Store,
    Value,
    walk,
)
from codegen.gen.targets.linalg.toolchain import optimise
from codegen.ir.expr import Expr
from codegen.ir.marks import Direction, Mark

X, ACC, TOTAL = Value("x"), Value("acc"), Value("total")
ZERO = Value("zero", literal="0.0")
ADD = Compute(TOTAL, "arith.addf", (X, ACC))
COLUMNS = Mark((0,), Direction.Y)


def at(name, *indices):
    shape = (Expr.of(64),) * len(indices)
    return Place(MemRef(name, "f32", shape), tuple(map(Expr.of, indices)))


def function(*body, operator_type="Reduction"):
    places = [op.place for op in walk(body) if isinstance(op, Load | Store)]
    places += [o.place for op in body if isinstance(op, Generic) for o in op.inputs + op.outputs]
    return Function("f", tuple(dict.fromkeys(p.memref for p in places)), (), body, operator_type)


def generic(kinds, body=(ADD,), outputs=(("out", ACC, TOTAL),)):
    """`kinds` has P for each parallel iterator and R for each that reduces."""
    kinds = dict(zip("ijk", kinds, strict=False))
    kept = [name for name, kind in kinds.items() if kind == "P"]
    return Generic(
        tuple(Range(name, (Expr.of(64),), kind == "R") for name, kind in kinds.items()),
        (Load(X, at("in", *kinds)),),
        tuple(Output(at(name, *kept), argument, yielded) for name, argument, yielded in outputs),
        body,
    )


def loop(variable, *body, start=0, stop=64, **fields):
    return For(variable, Expr.of(start), (Expr.of(stop),), body, **fields)


def accumulate(element, place, operands=(X, ACC)):
    add = Compute(TOTAL, "arith.addf", operands, mark=COLUMNS)
    return Load(X, element), Load(ACC, place), add, Store(TOTAL, place)


def marks(marking):
    ops = (op for op in walk(marking.function.body) if isinstance(op, Compute) and op.mark)
    return [(op.result.name, list(op.mark.axes), op.mark.direction) for op in ops]


def refreshed(*body):
    """The axes of each marked op, and the variables of the marked loops."""
    marking = mark_reductions(function(*body), "affine")
    loops = (op for op in walk(marking.function.body) if isinstance(op, For))
    marked = [op.variable for op in loops if "reduction" in op.attributes]
    return [axes for _, axes, _ in marks(marking)], marked


@pytest.mark.parametrize(
    ("kinds", "axes", "direction"),
    [
        ("PPR", [2], "x"),
        ("RPP", [0], "y"),
        ("RPR", [0, 2], "x"),
        ("PRP", [1], "y"),
        ("R", [0], "all"),
    ],
)
def test_iterators_give_axes_and_direction(kinds, axes, direction):
    assert marks(mark_reductions(function(generic(kinds)))) == [("total", axes, direction)]


def test_parallel_iterators_get_no_marks():
    assert marks(mark_reductions(function(generic("PP")))) == []


def test_marks_print_as_attributes_of_the_combiner():
    text = print_function(mark_reductions(function(generic("RPR"))).function)
    attributes = '{reduction_axes = [0 : index, 2 : index], reduction_type = "x"}'
    assert f"{attributes} : f32" in optimise("f.mlir", text)


@pytest.mark.parametrize("operator_type", [None, "Default", "Elementwise", "Transpose"])
def test_other_functions_are_left_alone(operator_type):
    before = function(generic("PR"), operator_type=operator_type)
    assert mark_reductions(before).function == before


@pytest.mark.parametrize("operator_type", ["Matmul", "Conv"])
def test_named_ops_and_higher_operator_types_are_marked(operator_type):
    named = replace(generic("PR"), op="linalg.reduce")
    marking = mark_reductions(classify(function(named, operator_type=operator_type)))
    assert marks(marking) == [("total", [1], "x")]
    assert marking.function.operator_type == operator_type


def test_old_spellings_are_read_and_replaced():
    old = loop("i", *accumulate(at("in", "i"), at("out")), attributes=("reduction_loop", "other"))
    marked = mark_reductions(function(old, operator_type="Reduce"), "affine").function
    assert marked.operator_type == "Reduction"
    assert marked.body[0].attributes == ("other", "reduction")


def test_an_unknown_form_raises():
    with pytest.raises(ArgumentError, match="unknown form 'scf'"):
        mark_reductions(function(), "scf")


def test_every_output_has_its_own_combiner():
    square, before, squares = Value("square"), Value("before"), Value("squares")
    body = (
        ADD,
        Compute(square, "arith.mulf", (X, X)),
        Compute(squares, "arith.addf", (before, square)),
    )
    both = generic("PR", body, [("sum", ACC, TOTAL), ("sum2", before, squares)])
    assert marks(mark_reductions(function(both))) == [("total", [1], "x"), ("squares", [1], "x")]


def test_value_and_index_are_marked_on_their_selects():
    wins, held, position = Value("wins", "i1"), Value("held"), Value("position")
    body = (
        Compute(wins, "arith.cmpf", (X, ACC), "ogt"),
        Compute(TOTAL, "arith.select", (wins, X, ACC)),
        Compute(position, "arith.select", (wins, ZERO, held)),
    )
    both = generic("R", body, [("best", ACC, TOTAL), ("where", held, position)])
    assert [r.combiner for r in mark_reductions(function(both)).reductions] == ["total", "position"]


def test_casts_around_the_combiner_are_not_marked():
    narrow, rounded = Value("narrow", "f16"), Value("rounded", "f16")
    body = (Compute(ACC, "arith.extf", (narrow,)), ADD, Compute(rounded, "arith.truncf", (TOTAL,)))
    marking = mark_reductions(function(generic("RP", body, [("out", narrow, rounded)])))
    assert marks(marking) == [("total", [0], "y")]
    assert refreshed(*to_loops(marking.function).body) == ([[0]], ["i"])


@pytest.mark.parametrize("yielded", [X, ACC])
def test_yielding_a_block_argument_is_an_error(yielded):
    with pytest.raises(GraphError, match="no op combines %acc"):
        mark_reductions(function(generic("PR", (), [("out", ACC, yielded)])))


def test_each_reduction_reports_its_own_direction():
    marking = mark_reductions(function(generic("PR"), generic("RP")))
    assert [reduction.direction for reduction in marking.reductions] == ["x", "y"]


@pytest.mark.parametrize("operands", [(X, ACC), (ACC, X)])
def test_loops_that_do_not_move_the_accumulator_reduce(operands):
    body = accumulate(at("in", "i", "j", "k"), at("out", "j"), operands)
    assert refreshed(loop("i", loop("j", loop("k", *body)))) == ([[0, 2]], ["i", "k"])


def test_tiled_rows_of_a_column_sum():
    body = accumulate(at("in", "row", "column"), at("out", "column"))
    rows = loop("row", *body, start="tile", stop=Expr.of("tile") + 8)
    nest = loop("tile", loop("column", rows, stop=32), step=8)
    assert refreshed(nest) == ([[0, 2]], ["tile", "row"])
    (reduction,) = mark_reductions(function(nest), "affine").reductions
    assert (reduction.mark.direction, reduction.direction) == ("y", "x")


@pytest.mark.parametrize(
    ("index", "expected"),
    [("j", ([[]], [])), (Expr.of("j") - "tile", ([[0]], ["tile"]))],
)
def test_a_point_loop_brings_in_its_tile_loop_unless_it_counts_lanes(index, expected):
    body = accumulate(at("in", "j"), at("out", index))
    points = loop("j", *body, start="tile", stop=Expr.of("tile") + 8)
    assert refreshed(loop("tile", points, step=8)) == expected


def test_an_address_depends_on_loops_through_loads_and_arithmetic():
    label, slot = Value("label", "i32"), Value("slot", "index")
    address = Load(label, at("labels", "i")), Compute(slot, "arith.index_cast", (label,))
    body = accumulate(at("in", "i", "j"), at("out", "slot"))
    assert refreshed(loop("i", *address, loop("j", *body))) == ([[1]], ["j"])


def test_summing_a_broadcast_value_marks_its_loop():
    body = accumulate(at("in", "j"), at("out", "j"))
    assert refreshed(loop("i", loop("j", *body))) == ([[0]], ["i"])


@pytest.mark.parametrize("start", [Store(ZERO, at("out")), Alloc(at("out").memref)])
def test_loops_around_the_initialisation_do_not_reduce(start):
    body = accumulate(at("in", "i", "j"), at("out"))
    assert refreshed(loop("i", start, loop("j", *body))) == ([[1]], ["j"])


def test_a_loop_carried_accumulator():
    inner = loop(
        "k",
        Load(X, at("in", "i", "j", "k")),
        replace(ADD, mark=COLUMNS),
        carries=(Carry(ACC, Value("outer"), TOTAL, Value("row")),),
    )
    outer = loop("j", inner, carries=(Carry(Value("outer"), ZERO, Value("row"), Value("plane")),))
    nest = loop("i", outer, Store(Value("plane"), at("out", "i")))
    assert refreshed(nest) == ([[1, 2]], ["j", "k"])


def test_axes_are_per_op_and_a_second_run_changes_nothing():
    rows = loop("j", *accumulate(at("in", "i", "j"), at("rows", "i")))
    columns = loop("k", *accumulate(at("in", "i", "k"), at("columns", "k")))
    nest = loop("i", rows, replace(columns, attributes=("reduction",)))
    assert refreshed(nest) == ([[1], [0]], ["i", "j"])
    once = mark_reductions(function(nest), "affine")
    assert mark_reductions(once.function, "affine") == once


def test_the_affine_form_discovers_nothing():
    body = Load(X, at("in", "i")), Load(ACC, at("out")), ADD, Store(TOTAL, at("out"))
    assert refreshed(loop("i", *body)) == ([], [])


def test_a_marked_op_with_no_accumulator_is_an_error():
    *body, _ = accumulate(at("in", "i"), at("out"))
    with pytest.raises(GraphError, match="%total is marked as a reduction"):
        refreshed(loop("i", *body, Store(TOTAL, at("elsewhere"))))


def test_the_documented_example():
    page = (ROOT / "docs" / "analyses" / "reduction-marking.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert marks(names["refreshed"]) == [("total", [0], "y")]
