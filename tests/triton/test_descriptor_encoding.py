import re
import subprocess
import sys
from dataclasses import replace

import pytest
from support import ROOT

from codegen.gen.targets.triton.descriptors import (
    ProgramBuilder,
    choose_encodings,
    fallback_encoding,
    print_program,
    spell_encoding,
)
from codegen.gen.targets.triton.program import Op, Region
from codegen.ir.errors import ArgumentError, UnsupportedError
from codegen.ir.layouts import NvmmaShared, SwizzledShared

BLOCK = ((32, 128), "f16")
NARROW, MIDDLE, WIDE = (NvmmaShared(width, 16) for width in (32, 64, 128))


def start(shape=BLOCK[0], element="f16", *, name="f", public=True):
    builder = ProgramBuilder(name, public)
    return builder, builder.argument("a", shape, element)


def choose(*builders, **options):
    return choose_encodings([builder.function() for builder in builders], **options)


def swizzles(builder, *values):
    (choices,) = choose(builder).values()
    return [choices[value.name].encoding.swizzle_bytes for value in values]


def wish(builder, descriptor, encoding=NARROW):
    builder.local_alloc(builder.load(descriptor), encoding)


@pytest.mark.parametrize(
    ("shape", "element", "swizzle"),
    [
        ((16, 16), "f16", 32),
        ((8, 32), "f16", 64),
        ((8, 512), "f16", 128),
        ((4, 64), "f16", 0),
        ((64, 4), "f32", 0),
        ((2, 4, 32), "f32", 128),
        ((8, 64), "f8E4M3FN", 64),
        ((256,), "f16", 0),
    ],
)
def test_an_unused_descriptor_takes_the_fallback(shape, element, swizzle):
    assert swizzles(*start(shape, element)) == [swizzle]


@pytest.mark.parametrize(
    ("encoding", "fields"),
    [
        (NARROW, "32, transposed = false, elementBitWidth = 16"),
        (fallback_encoding((64,), 8), "0, transposed = true, elementBitWidth = 8, rank = 1"),
        (
            fallback_encoding((1, 16, 64), 16, (1, 2, 2)),
            "64, transposed = false, elementBitWidth = 16, rank = 3, "
            "CGALayout = [[0, 0, 1], [0, 1, 0]]",
        ),
    ],
)
def test_spelling(encoding, fields):
    assert spell_encoding(encoding) == f"#ttg.nvmma_shared<{{swizzlingByteWidth = {fields}}}>"


@pytest.mark.parametrize("fill", [ProgramBuilder.local_alloc, ProgramBuilder.local_store])
def test_a_wish_wins(fill):
    f, a = start()
    fill(f, f.load(a), NARROW)
    result = choose(f)
    assert result["f"]["a"].encoding == NARROW
    assert "its load goes straight into a buffer" in result["f"]["a"].reason
    assert not result.conflicts and not result.diagnostics


def test_a_clash_discards_both_wishes_and_says_so():
    f, a = start()
    wish(f, a, NARROW)
    wish(f, a, MIDDLE)
    result = choose(f)
    assert result["f"]["a"].encoding == WIDE
    assert result["f"]["a"].reason == (
        "It has a 128-byte swizzle, the fallback for its 32x128 f16 block, because loads of a "
        "clash, wishing for a 32-byte swizzle and a 64-byte swizzle."
    )
    assert [str(conflict).partition(", but")[0] for conflict in result.conflicts] == [
        "f, descriptor a: load a.tile wishes for a 32-byte swizzle",
        "f, descriptor a: load a.tile_1 wishes for a 64-byte swizzle",
    ]


def test_a_clash_costs_a_gather_its_swizzle():
    f, a = start((1, 64))
    for encoding in (NARROW, WIDE):
        f.local_alloc(f.gather(a, 16), encoding)
    assert swizzles(f, a) == [0]
    assert all("gets no swizzle" in conflict.message for conflict in choose(f).conflicts)
    assert len(choose(f).conflicts) == 2


@pytest.mark.parametrize(
    "encoding", [replace(NARROW, transposed=True), SwizzledShared(8, 1, 8, (1, 0))]
)
def test_a_buffer_that_the_copy_engine_cannot_fill_gives_no_wish(encoding):
    f, a = start()
    wish(f, a, encoding)
    assert swizzles(f, a) == [128]


def test_a_private_function_ignores_a_wish():
    f, a = start(public=False)
    wish(f, a)
    (conflict,) = choose(f).conflicts
    assert swizzles(f, a) == [128] and "argument of a private function" in conflict.message


def test_a_load_that_drops_a_dimension_raises_the_rank_of_its_wish():
    f, a = start((1, 32, 128))
    f.local_alloc(f.load(a, (32, 128)), NARROW)
    assert choose(f)["f"]["a"].encoding == replace(NARROW, rank=3)
    assert not choose(f).conflicts


@pytest.mark.parametrize(
    "move", [lambda f, a: f.gather(a, 16), lambda f, a: f.scatter(a, f.tensor((16, 64), "f16"))]
)
def test_scattered_rows_all_count(move):
    f, a = start((1, 64))
    move(f, a)
    assert swizzles(f, a) == [128]
    f.load(a)
    assert swizzles(f, a) == [0]
    private, a = start((1, 64), public=False)
    move(private, a)
    assert swizzles(private, a) == [0]


def test_the_fallback_is_for_one_ctas_part():
    f, a = start((32, 64))
    f.store(a, f.tensor((32, 64), "f16", cta_split=(1, 2)))
    assert choose(f)["f"]["a"].encoding == replace(MIDDLE, cta_split=(1, 2))
    f.load(a, cta_split=(2, 1))
    assert choose(f)["f"]["a"].encoding == WIDE


def test_made_descriptors_keep_wishes_and_reinterpreted_ones_do_not():
    f = ProgramBuilder("f")
    made, raw = f.make_descriptor("made", *BLOCK), f.reinterpret_descriptor("raw", *BLOCK)
    wish(f, made)
    wish(f, raw)
    assert swizzles(f, made, raw) == [32, 128]


@pytest.mark.parametrize(
    "tie",
    [
        pytest.param(lambda f, a, b: f.if_(lambda: a, lambda: b)[0], id="if"),
        pytest.param(lambda f, a, b: f.for_([a], lambda _: b)[0], id="for"),
        pytest.param(lambda f, a, b: f.while_([a], lambda d: d, lambda _: b)[0], id="while"),
        pytest.param(ProgramBuilder.select, id="select"),
    ],
)
@pytest.mark.parametrize("wisher", range(3))
def test_a_wish_reaches_every_tied_value(tie, wisher):
    f, a = start()
    b, apart = f.argument("b", *BLOCK), f.argument("apart", *BLOCK)
    tied = [a, b, tie(f, a, b)]
    wish(f, tied[wisher])
    assert swizzles(f, *tied, apart) == [32, 32, 32, 128]


def test_slots_that_swap_each_round_reach_a_fixed_point():
    f, a = start()
    b, c = f.argument("b", *BLOCK), f.argument("c", *BLOCK)
    results = f.for_([a, b, c], lambda x, y, z: (y, z, x))
    wish(f, c)
    assert swizzles(f, a, b, *results) == [32] * 5


def test_the_regions_of_a_while_need_not_line_up():
    f, a = start()
    b, c = f.argument("b", (8, 32), "f16"), f.argument("c", *BLOCK)
    (result,) = f.while_([a, b], lambda x, y: c, lambda _: (a, b))
    wish(f, result)
    assert swizzles(f, a, b, c) == [128, 64, 32]


def test_a_long_chain_of_ties():
    f, a = start()
    last = a
    for _ in range(3000):
        last = f.select(last, last)
    wish(f, last)
    assert swizzles(f, a) == [32]


def caller_and_callee():
    g, x = start(name="g", public=False)
    g.return_(x)
    f, a = start()
    wish(f, a)
    f.call(g.function(), a)
    return f, g


def test_a_call_forces_a_descriptor_that_has_a_wish():
    result = choose(*caller_and_callee())
    assert result["f"]["a"].encoding == WIDE and "passed to g" in result["f"]["a"].reason
    assert [conflict.descriptor for conflict in result.conflicts] == ["a"]


def test_wishes_can_cross_calls_and_change_signatures():
    result = choose(*caller_and_callee(), across_calls=True)
    assert result["f"]["g.result"].encoding == NARROW and not result.conflicts
    assert "tied to a in f" in result["g"]["a"].reason
    body = result.functions[1].body
    assert [value.type.layout for value in body.arguments + body.yields] == [NARROW] * 2


@pytest.mark.parametrize("across_calls", [False, True])
def test_a_signature_with_no_caller_in_view_is_forced(across_calls):
    (f, a), (g, x) = start(), start(name="g", public=False)
    wish(f, a)
    wish(g, x)
    f.return_(a)
    result = choose(f, g, across_calls=across_calls)
    assert result["f"]["a"].encoding == result["g"]["a"].encoding == WIDE


@pytest.mark.parametrize("buffers", [(NARROW, MIDDLE), (MIDDLE, NARROW)])
def test_the_last_buffer_of_a_load_wins_and_the_conflict_is_reported(buffers):
    f, a = start()
    tile = f.load(a)
    for encoding in (*buffers, replace(WIDE, transposed=True)):
        f.local_alloc(tile, encoding)
    result = choose(f)
    (conflict,) = result.conflicts
    assert result["f"]["a"].encoding == buffers[-1]
    assert f"the last in the program, with a {buffers[-1].swizzle_bytes}-byte" in conflict.message


@pytest.mark.parametrize(
    ("shape", "encoding", "fault"),
    [
        ((32, 16), WIDE, "is wider than a row of 32 bytes"),
        ((32, 64), replace(WIDE, cta_split=(1, 2)), "is wider than a row of 64 bytes"),
        ((4, 64), WIDE, "needs 8 rows, but a copy moves only 4"),
        ((32, 64), NvmmaShared(64, 8), "is for 8-bit elements, not f16"),
    ],
)
def test_a_wish_that_does_not_suit_the_tile_is_kept_and_diagnosed(shape, encoding, fault):
    f, a = start(shape)
    wish(f, a, encoding)
    result = choose(f)
    (diagnostic,) = result.diagnostics
    assert result["f"]["a"].encoding == encoding and diagnostic.message.endswith(fault)


def escaped(f, a):
    inside = []
    f.if_(lambda: inside.append(f.load(a)))
    f.store(a, *inside)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda f, a: f.argument("a", *BLOCK), "the name a is taken"),
        (lambda f, a: f.argument("b) {", *BLOCK), "is no name"),
        (lambda f, a: f.argument("b", (3, 8), "f16"), "powers of two"),
        (lambda f, a: f.argument("b", (), "f16"), "powers of two"),
        (lambda f, a: f.argument("b", (8, 8), "half"), "cannot hold 'half'"),
        (lambda f, a: f.load(a, (128,)), "cannot move a 128 f16 tensor"),
        (lambda f, a: f.load(a, cta_split=(64, 1)), "does not divide 32x128"),
        (lambda f, a: f.load(f.load(a)), "not a descriptor"),
        (lambda f, a: f.load(start()[1]), "belongs to another function"),
        (lambda f, a: f.load("a"), "is not a value"),
        (escaped, "closed region"),
        (lambda f, a: f.gather(a, 16), "must be one row"),
        (lambda f, a: f.gather(f.argument("b", (1, 64), "f16"), 4), "8 rows or more"),
        (lambda f, a: f.store(a, f.tensor((32, 128), "f32")), "cannot move"),
        (lambda f, a: f.reduce_store(a, kind="mul"), "cannot reduce by 'mul'"),
        (lambda f, a: wish(f, a, NvmmaShared(48, 16)), "not 48"),
        (lambda f, a: wish(f, a, replace(NARROW, rank=3)), "encoding of rank 3"),
        (lambda f, a: wish(f, a, 32), "not a shared-memory encoding"),
        (lambda f, a: f.select(a, f.argument("b", (8, 8), "f16")), "but needs .32x128 f16"),
        (lambda f, a: f.if_(lambda: a), r"the second branch gives \(\)"),
        (lambda f, a: f.for_([a], lambda d: (d, d)), "the loop's body gives"),
        (lambda f, a: f.if_(lambda: f.return_(a)), "inside a loop or a branch"),
        (lambda f, a: f.call(start(name="g")[0].function()), "the call of g"),
        (lambda f, a: (f.call(start(name="g")[0].function(), a), choose(f)), "f calls g, which"),
        (lambda f, a: choose(f, f), "two functions are named f"),
        (lambda f, a: fallback_encoding((), 16), "needs a dimension"),
    ],
)
def test_misuse_is_a_clear_error(misuse, message):
    with pytest.raises(ArgumentError, match=message):
        misuse(*start())


def test_a_callee_must_be_the_function_that_was_called():
    f, _ = caller_and_callee()
    with pytest.raises(ArgumentError, match="the call of g does not match its signature"):
        choose(f, ProgramBuilder("g"))
    g, x = start((8, 8), name="g")
    g.return_(x)
    with pytest.raises(ArgumentError, match=r"tt\.call needs one type"):
        choose(f, g)


def test_printing_refuses_an_op_that_the_builder_lacks():
    function = replace(start()[0].function(), body=Region((), (Op("tt.dot", (), ()),)))
    with pytest.raises(UnsupportedError, match=r"cannot print tt\.dot"):
        print_program([function])


def test_the_documented_example_runs_without_heavy_imports():
    page = (ROOT / "docs" / "analyses" / "descriptor-encoding.md").read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    probe = "import sys; print(ttgir, {'numpy', 'triton', 'torch'} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-P", "-c", example + probe], text=True)
    assert spell_encoding(NARROW) in output and output.endswith("set()\n")
