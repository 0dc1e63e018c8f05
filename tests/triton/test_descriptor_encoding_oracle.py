"""Our encodings beside those of Triton's own pass, and under its verifier."""

from collections import Counter
from dataclasses import replace

import pytest
from descriptors.oracle import Oracle
from descriptors.random_programs import ELEMENTS, random_program
from support import ROOT

from codegen.gen.targets.triton.descriptors import (
    ProgramBuilder,
    choose_encodings,
    fallback_encoding,
    print_program,
    spell_encoding,
)
from codegen.gen.targets.triton.program import walk
from codegen.ir.layouts import NvmmaShared

NARROW = NvmmaShared(32, 16)
BLOCK = ((32, 128), "f16")
OPS = """tt.descriptor_load tt.descriptor_gather tt.descriptor_store tt.descriptor_reduce
tt.descriptor_scatter tt.make_tensor_descriptor ttng.reinterpret_tensor_descriptor ttg.local_alloc
ttg.local_store arith.select scf.for scf.while scf.if tt.call""".split()  # noqa: SIM905
REASONS = (
    "its load goes",
    "its gather goes",
    "whose load goes",
    "clash",
    "argument of a private function",
    "passed to",
    "returned by a call",
    "returned from",
    "reinterpreted",
    "nothing is copied",
    "smallest tile",
    "CTA splits differ",
    "no swizzle",
    "32-byte swizzle",
    "64-byte swizzle",
    "128-byte swizzle",
    " CTAs",
)


@pytest.fixture(scope="module")
def oracle():
    with Oracle() as oracle:
        yield oracle


def both(oracle, program):
    """Our module and Triton's, each None if it is invalid."""
    ours = oracle.verified(print_program(choose_encodings(program).functions))
    return ours, oracle.encoded(print_program(program))


def features(program):
    result = choose_encodings(program)
    reasons = " ".join(choice.reason for each in result.values() for choice in each.values())
    found = {text for text in REASONS if text in reasons}
    found |= {"two buffers" for c in result.conflicts if "the last in" in c.message}
    found |= {"diagnostic" for _ in result.diagnostics}
    for op in (op for function in program for op in walk(function.body)):
        if op.results or op.name not in ("scf.for", "scf.while", "scf.if"):
            found.add(op.name)
        if op.name == "tt.descriptor_load":
            block, tile = op.operands[0].type, op.results[0].type
            found |= {block.element, f"rank {len(block.shape)}"}
            found |= {"fewer dims"} if block.shape != tile.shape else set()
        if op.name == "ttg.local_alloc":
            encoding = op.results[0].type.layout
            found.add(type(encoding).__name__)
            found |= {"transposed"} if getattr(encoding, "transposed", False) else set()
        found |= {"nested" for region in op.regions for inner in region.ops if inner.regions}
    return found


def test_random_programs_are_valid_and_equal_tritons_wherever_those_are(oracle):
    compared, seen = 0, Counter()
    for seed in range(900):
        program = random_program(seed)
        ours, theirs = both(oracle, program)
        assert ours, f"seed {seed}"
        if theirs:
            assert ours == theirs, f"seed {seed}"
            compared += 1
            seen.update(features(program))
    assert compared >= 500
    page = (ROOT / "docs" / "analyses" / "descriptor-encoding.md").read_text()
    assert f"on the {compared} programs" in page
    wanted = [*OPS, *REASONS, *ELEMENTS, *(f"rank {rank}" for rank in range(1, 6))]
    wanted += ["two buffers", "diagnostic", "fewer dims", "SwizzledShared", "transposed", "nested"]
    assert {feature: seen[feature] for feature in wanted if seen[feature] < 10} == {}


@pytest.mark.parametrize("across_calls", [False, True])
def test_random_programs_with_crossed_loops_are_valid(oracle, across_calls):
    uneven = 0
    for seed in range(100):
        program = random_program(seed, crossed=True)
        result = choose_encodings(program, across_calls=across_calls)
        assert oracle.verified(print_program(result.functions)), f"seed {seed}"
        loops = [op for f in program for op in walk(f.body) if op.name == "scf.while"]
        uneven += any(len(op.operands) != len(op.results) for op in loops)
    assert uneven >= 10


def wishing_kernel():
    """A kernel whose `a` wishes for 32 bytes, and whose `b` falls back to 128."""
    kernel = ProgramBuilder("kernel")
    a, b = kernel.argument("a", *BLOCK), kernel.argument("b", *BLOCK)
    kernel.local_alloc(kernel.load(a), NARROW)
    return kernel, a, b


def callee(public=False):
    function = ProgramBuilder("callee", public)
    function.argument("x", *BLOCK)
    return function.function()


@pytest.mark.parametrize(
    "add",
    [
        pytest.param(lambda k, a, b: k.call(callee(), a), id="call"),
        pytest.param(lambda k, a, b: k.return_(a), id="return"),
        pytest.param(lambda k, a, b: k.while_([b], lambda d: d, lambda d: a), id="while yield"),
        pytest.param(lambda k, a, b: k.select(a, b), id="select"),
    ],
)
def test_ours_are_valid_where_tritons_are_not(oracle, add):
    kernel, a, b = wishing_kernel()
    add(kernel, a, b)
    program = [callee(), kernel.function()]
    assert oracle.verified(print_program(program))
    ours, theirs = both(oracle, program)
    assert ours and not theirs


def test_the_verifier_sees_a_call_that_disagrees_with_its_callee(oracle):
    kernel, a, _ = wishing_kernel()
    kernel.call(callee(), a)
    program = [callee(), kernel.function()]
    forced, tied = (choose_encodings(program, across_calls=on).functions for on in (False, True))
    assert oracle.verified(print_program(tied))
    assert not oracle.verified(print_program([forced[0], tied[1]]))


def test_one_wish_at_two_ranks_survives_a_select(oracle):
    kernel = ProgramBuilder("kernel")
    a = kernel.argument("a", (1, 32, 128), "f16")
    kernel.local_alloc(kernel.load(a), replace(NARROW, rank=3))
    kernel.local_alloc(kernel.load(kernel.select(a, a), (32, 128)), NARROW)
    ours, theirs = both(oracle, [kernel.function()])
    assert ours == theirs and "swizzlingByteWidth = 128" not in ours


def test_only_triton_ties_what_a_while_carries_to_what_it_forwards(oracle):
    kernel, a, b = wishing_kernel()
    kernel.while_([a], lambda _: b, lambda _: a)
    ours, theirs = both(oracle, [kernel.function()])
    assert "swizzlingByteWidth = 128" in ours and "swizzlingByteWidth = 128" not in theirs


def test_only_triton_forces_a_loop_argument_that_is_passed_to_a_kernel(oracle):
    kernel, a, _ = wishing_kernel()
    other = callee(public=True)
    kernel.for_([a], lambda d: (*kernel.call(other, d), d))
    program = [other, kernel.function()]
    ours, theirs = both(oracle, program)
    assert ours and theirs and ours != theirs
    assert choose_encodings(program)["callee"]["x"].encoding == NARROW


def test_the_fallback_is_spelled_as_triton_prints_it(oracle):
    for shape in [(64,), (4, 64), (16, 16), (8, 32), (8, 512), (2, 4, 32), (1, 1, 2, 4, 64)]:
        for element, bits in [("i8", 8), ("bf16", 16), ("f32", 32)]:
            kernel = ProgramBuilder("kernel")
            kernel.argument("a", shape, element)
            theirs = oracle.encoded(print_program([kernel.function()]))
            assert f"#shared = {spell_encoding(fallback_encoding(shape, bits))}\n" in theirs
