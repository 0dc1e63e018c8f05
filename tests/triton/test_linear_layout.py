"""Linear layouts, against their definition and against Triton's own."""

import itertools
import random

import pytest
from triton._C.libtriton import gluon_ir, ir, linear_layout
from triton.experimental.gluon.language import BlockedLayout

from codegen.ir.errors import ArgumentError
from codegen.ir.layouts import Blocked
from codegen.ir.linear_layout import LEVELS, LinearLayout, bases_along, flatten


def random_layout(rng):
    """Its bases may move along several dimensions at once, and depend on each other."""
    shape = tuple(1 << rng.randrange(3) for _ in range(rng.randint(1, 3)))
    bases = [b for dim, size in enumerate(shape) for b in bases_along(dim, 1, size, len(shape))]
    bases += [(0,) * len(shape)] * 2
    for _ in range(6):
        changed, other = rng.sample(range(len(bases)), 2)
        bases[changed] = tuple(a ^ b for a, b in zip(bases[changed], bases[other], strict=True))
    rng.shuffle(bases)
    cuts = [0, *sorted(rng.randint(0, len(bases)) for _ in range(3)), len(bases)]
    return LinearLayout(shape, *(tuple(bases[a:b]) for a, b in itertools.pairwise(cuts)))


def places(layout):
    """Every (register, lane, warp, block), the register fastest."""
    counts = (range(1 << len(bases)) for bases in reversed(layout.levels))
    return [place[::-1] for place in itertools.product(*counts)]


@pytest.fixture(scope="module")
def layouts():
    rng = random.Random(0)
    return [random_layout(rng) for _ in range(40)]


def test_blocked_deals_bits_to_registers_lanes_warps_then_repeats():
    layout = LinearLayout.from_blocked(Blocked((1, 2), (2, 2), (4, 1), (1, 0)), (4, 8))
    assert str(layout) == (
        "register = [[0, 1], [0, 4]], lane = [[0, 2], [1, 0]], warp = [[2, 0], [0, 0]], block = []"
    )
    assert layout.register_count == 4
    assert layout.apply(register=3, lane=2, warp=3) == (3, 5)


def test_blocked_converts_as_in_triton():
    context = ir.context()
    ir.load_dialects(context)
    builder, rng = gluon_ir.GluonOpBuilder(context), random.Random(1)
    for _ in range(300):
        rank = rng.randint(1, 4)
        box = [1 << rng.randrange(3) for _ in range(rank)]
        lanes, warps = [1] * rank, [1] * rank
        for row in [lanes] * rng.choice((5, 6)) + [warps] * rng.randrange(4):
            row[rng.randrange(rank)] *= 2
        fields = (box, lanes, warps, rng.sample(range(rank), rank))
        shape = [1 << rng.randrange(7) for _ in range(rank)]
        theirs = builder.to_linear_layout(BlockedLayout(*fields)._to_ir(builder), shape)
        ours = LinearLayout.from_blocked(Blocked(*map(tuple, fields)), shape)
        expected = [theirs.reg_bases, theirs.lane_bases, theirs.warp_bases, theirs.block_bases]
        assert [list(map(list, bases)) for bases in ours.levels] == expected, (fields, shape)


def test_apply_agrees_with_triton(layouts):
    for layout in layouts:
        dims = [f"dim{dim}" for dim in range(len(layout.shape))]
        bases = list(zip(LEVELS, layout.levels, strict=True))
        theirs = linear_layout.LinearLayout.from_bases(bases, dims, layout.shape)
        for place in places(layout):
            position = theirs.apply(dict(zip(LEVELS, place, strict=True)))
            assert layout.apply(*place) == tuple(position[dim] for dim in dims)


def test_solving_finds_the_lowest_holder(layouts):
    rng = random.Random(2)
    for layout in layouts:
        held = {place: layout.apply(*place) for place in places(layout)}
        for position in itertools.product(*map(range, layout.shape)):
            holders = [place for place in held if held[place] == position]
            assert layout.locate(position) == holders[0]
            thread = rng.choice(list(held))[1:]
            lowest = min((place[0] for place in holders if place[1:] == thread), default=None)
            assert layout.find_register(position, *thread) == lowest


def test_views_leave_elements_in_their_registers(layouts):
    rng = random.Random(3)
    for layout in layouts:
        order = rng.sample(range(len(layout.shape)), len(layout.shape))
        transposed, reshaped = layout.transpose(order), layout.reshape(layout.shape[::-1])
        for place in places(layout):
            at = layout.apply(*place)
            assert transposed.apply(*place) == tuple(at[dim] for dim in order)
            assert flatten(reshaped.apply(*place), reshaped.shape) == flatten(at, layout.shape)


PAIR = LinearLayout((2,), register=((1,),))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinearLayout((3,)), "powers of two, not [3]"),
        (lambda: LinearLayout((0,)), "powers of two, not [0]"),
        (lambda: LinearLayout((4,), ((1,),)), "no thread holds position [2] of [4]"),
        (lambda: LinearLayout((2,), ((2,),)), "position [2] is outside [2]"),
        (lambda: LinearLayout((2,), ((1, 0),)), "position [1, 0] is outside [2]"),
        (lambda: LinearLayout.from_blocked(Blocked((1,), (32,), (1,), (0,)), (4, 4)), "rank 2"),
        (lambda: LinearLayout.from_blocked(Blocked((3,), (32,), (1,), (0,)), (4,)), "not [3]"),
        (lambda: LinearLayout.from_blocked(Blocked((1,), (32,), (1,), (0,)), (96,)), "not [96]"),
        (lambda: PAIR.apply(lane=1), "no lane 1 among 1"),
        (lambda: PAIR.find_register((-1,)), "position [-1] is outside [2]"),
        (lambda: PAIR.reshape((4,)), "cannot reshape [2] to [4]"),
        (lambda: PAIR.transpose((1,)), "[1] is not an order"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ArgumentError) as error:
        call()
    assert message in str(error.value)
