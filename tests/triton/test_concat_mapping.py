"""The concat mapping: worked examples, a simulation of every thread, and Triton's own answer.

Run as a script, this file is the worker that asks Triton, which aborts on some invalid IR.
"""

import itertools
import json
import random
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from codegen.gen.targets.triton.concat_mapping import (
    Distributed,
    concat_layout,
    interleave_blocked,
    interleave_layout,
    is_identity,
    join_steps,
    map_concat,
    map_interleave,
    sliced_operand,
    split_steps,
    stays_blocked,
)
from codegen.ir.errors import CodegenError, UnsupportedError
from codegen.ir.layouts import Blocked
from codegen.ir.linear_layout import LinearLayout, bases_along

LANES = (2, 4, 8, 16, 32, 64)


def f32(layout):
    return Distributed("f32", layout)


def row(size, register, lane=LANES, warp=(), block=()):
    levels = (tuple((step,) for step in steps) for steps in (register, lane, warp, block))
    return f32(LinearLayout((size,), *levels))


def tile(shape, *register):
    return f32(LinearLayout(shape, register, ((1, 0), (2, 0), (4, 0), (0, 2), (0, 4), (0, 8))))


HALF, WHOLE = row(128, [1]), row(256, [1, 128])
CELL, GRID = tile((8, 16), (0, 1)), tile((16, 32), (0, 1), (8, 0), (0, 16))
EXAMPLES = [
    ([HALF] * 2, row(256, [128, 1]), "0:0, 1:0, 0:1, 1:1"),
    ([CELL] * 4, GRID, "0:0, 0:1, 2:0, 2:1, 1:0, 1:1, 3:0, 3:1"),
    ([row(128, [0, 1])] * 2, WHOLE, "0:0, 0:2, 1:0, 1:2"),
    ([HALF] * 2, row(256, [1, 0, 128]), "0:0, 0:1, 0:0, 0:1, 1:0, 1:1, 1:0, 1:1"),
]


@pytest.mark.parametrize(("operands", "result", "text"), EXAMPLES)
def test_worked_example(operands, result, text):
    assert str(map_concat(operands, result)) == text


@pytest.mark.parametrize(
    ("operands", "result", "message"),
    [
        ([], WHOLE, "no operands"),
        ([HALF] * 2, GRID, "rank 1, but the result has rank 2"),
        ([WHOLE] * 2, HALF, "size 128 along dimension 0 is not a multiple of the operands' 256"),
        ([HALF, HALF, WHOLE], WHOLE, "takes 2 operands of [128], not 3"),
        ([HALF, WHOLE], replace(WHOLE, element="f16"), "operand 1 has the shape"),
        ([HALF, row(128, [0, 1])], WHOLE, "operand 1 has the layout"),
        ([HALF, replace(HALF, element="f16")], WHOLE, "operand 1 has the element f16"),
        ([HALF] * 2, replace(WHOLE, element="f16"), "hold f32, but the result holds f16"),
        ([HALF] * 2, row(256, [1, 2], [*LANES[1:], 128]), "register 2 needs position [2]"),
        ([HALF] * 2, row(256, [1, 128], LANES[::-1]), "lane bases"),
        ([row(128, [1], warp=[0])] * 2, row(256, [1], warp=[128]), "warp bases"),
        ([row(128, [1], block=[0])] * 2, row(256, [1], block=[128]), "block bases"),
    ],
)
def test_the_first_failing_check_is_reported(operands, result, message):
    with pytest.raises(UnsupportedError, match=re.escape(message)):
        map_concat(operands, result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: concat_layout(HALF.layout, (384,)), "not all powers of two"),
        (lambda: interleave_layout(HALF.layout, 0, 3), "not all powers of two"),
        (lambda: interleave_layout(HALF.layout, 1, 2), "no dimension 1"),
        (lambda: map_interleave([HALF] * 4, WHOLE, 0), "make [512], not [256]"),
        (lambda: map_interleave([HALF] * 2, WHOLE, 0), "another thread holds"),
        (lambda: join_steps(CELL.layout, GRID.layout, 1), "make [8, 64], not [16, 32]"),
        (lambda: join_steps(HALF.layout, row(256, [1, 129]).layout, 0), "one register basis"),
    ],
)
def test_impossible_requests_are_named(call, message):
    with pytest.raises(CodegenError, match=re.escape(message)):
        call()


def test_text_compresses_runs_and_elides_the_middle():
    source = LinearLayout.from_blocked(Blocked((8,), (32,), (1,), (0,)), (256,))
    operands = [f32(source)] * 2
    assert str(map_concat(operands, f32(concat_layout(source, (512,))))) == "0:0-7, 1:0-7"
    mapping = map_interleave(operands, f32(interleave_layout(source, 0, 2)), 0)
    assert mapping.text(3) == "0:0, 1:0, 0:1, ..., 1:7"
    assert mapping.text(None).count(":") == 16


def test_one_operand_simplifies_only_at_the_same_type():
    assert is_identity([HALF], HALF)
    assert not is_identity([HALF], row(128, [0, 1]))
    assert not is_identity([HALF] * 2, HALF)


def test_a_slice_simplifies_only_when_it_is_exactly_one_operand():
    def operand(offsets, part=CELL):
        return sliced_operand([CELL] * 4, GRID, offsets, part)

    assert [operand(at) for at in itertools.product((0, 8), (0, 16))] == [0, 1, 2, 3]
    assert [operand(at) for at in ((4, 0), (0, 32), (-8, 0), (0,))] == [None] * 4
    assert operand((0, 0), tile((8, 16), (0, 0), (0, 1))) is None


def test_the_documented_example():
    page = (Path(__file__).parents[2] / "docs" / "analyses" / "concat.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["result"].shape == (8, 128)


def random_source(rng):
    rank = rng.randint(1, 3)
    shape = tuple(1 << rng.randrange(1 + 9 // rank) for _ in range(rank))
    bases = [b for dim, size in enumerate(shape) for b in bases_along(dim, 1, size, rank)]
    threads = 6 + rng.randrange(3)
    bases += [(0,) * rank] * (max(0, threads - len(bases)) + rng.randrange(3))
    rng.shuffle(bases)
    return LinearLayout(shape, tuple(bases[threads:]), tuple(bases[:6]), tuple(bases[6:threads]))


def reordered(rng, layout):
    """The same elements in each thread, in other registers and with other copies."""
    register = [basis for basis in layout.register if any(basis)]
    register += [(0,) * len(layout.shape)] * rng.randrange(2)
    return replace(layout, register=tuple(rng.sample(register, len(register))))


def random_concat(rng):
    """Operands and a result, which is illegal about half the time."""
    source = random_source(rng)
    shape, doublings = list(source.shape), rng.randrange(4)
    for _ in range(doublings):
        shape[rng.randrange(len(shape))] *= 2
    result = reordered(rng, concat_layout(source, shape))
    levels = [list(bases) for bases in result.levels]
    if rng.random() < 0.7:
        slots = [(bases, index) for bases in levels for index in range(len(bases))]
        (a, i), (b, j) = rng.sample(slots, 2)
        a[i], b[j] = b[j], a[i]
    return [f32(source)] * (1 << doublings), f32(LinearLayout(result.shape, *map(tuple, levels)))


def sources_or_none(operands, result):
    try:
        return map_concat(operands, result).sources
    except UnsupportedError:
        return None


def deal(array, layout):
    """What each register of each thread holds, as [register, thread]."""
    positions = np.zeros((1, len(layout.shape)), int)
    for basis in itertools.chain(*layout.levels):
        positions = np.concatenate([positions, positions ^ basis])
    return array[tuple(positions.T)].reshape(-1, layout.register_count).T


def numbered(count, shape):
    return np.arange(count * np.prod(shape)).reshape(count, *shape)


def simulate(parts, source, whole, result):
    """For each result register, the first (operand, register) that is right in every thread."""
    holders = {}
    for operand, part in enumerate(parts):
        for register, values in enumerate(deal(part, source)):
            holders.setdefault(values.tobytes(), (operand, register))
    sources = [holders.get(values.tobytes()) for values in deal(whole, result)]
    return None if None in sources else sources


def test_legality_and_mapping_agree_with_every_thread():
    rng, legal = random.Random(0), 0
    for _ in range(300):
        operands, result = random_concat(rng)
        source = operands[0].layout
        parts, whole = numbered(len(operands), source.shape), np.empty(result.shape, int)
        corners = itertools.product(*map(range, itertools.repeat(0), result.shape, source.shape))
        for part, corner in zip(parts, corners, strict=True):
            whole[tuple(map(slice, corner, np.add(corner, source.shape)))] = part
        expected = simulate(parts, source, whole, result.layout)
        assert sources_or_none(operands, result) == expected, (source, result)
        legal += expected is not None
    assert 100 < legal < 200


def test_interleaving_agrees_with_every_thread():
    rng = random.Random(1)
    for _ in range(100):
        source, count = random_source(rng), rng.choice((1, 2, 4))
        dim, parts = rng.randrange(len(source.shape)), numbered(count, source.shape)
        result = reordered(rng, interleave_layout(source, dim, count))
        whole = np.stack(parts, dim + 1).reshape(result.shape)
        mapping = map_interleave([f32(source)] * count, f32(result), dim)
        assert mapping.sources == simulate(parts, source, whole, result)


def test_blocked_results_are_legal_when_said_to_be():
    rng, stayed = random.Random(2), set()
    for _ in range(100):
        rows = (tuple(1 << rng.randrange(3) for _ in range(2)) for _ in range(3))
        blocked, dim = Blocked(*rows, tuple(rng.sample(range(2), 2))), rng.randrange(2)
        shape = [1 << rng.randrange(6) for _ in range(2)]
        doubled = [size << (other == dim) for other, size in enumerate(shape)]
        source, parts = LinearLayout.from_blocked(blocked, shape), numbered(2, shape)
        result = LinearLayout.from_blocked(blocked, doubled)
        legal = simulate(parts, source, np.concatenate(parts, dim), result) is not None
        assert stays_blocked(blocked, shape, doubled) == legal
        stayed.add(legal)
        woven = LinearLayout.from_blocked(interleave_blocked(blocked, dim, 2), doubled)
        assert simulate(parts, source, np.stack(parts, dim + 1).reshape(doubled), woven)
    assert stayed == {True, False}


def spell(layout):
    return f"tensor<{'x'.join(map(str, layout.shape))}xf32, #ttg.linear<{{{layout}}}>>"


def module(source, count, lines, values, result):
    """A function of `count` tensors, %x0 and on, that returns `values`."""
    arguments = ", ".join(f"%x{number}: {spell(source)}" for number in range(count))
    types = ", ".join([spell(result)] * len(values))
    return f"""module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.threads-per-warp" = 64 : i32,
        "ttg.num-warps" = {1 << len(source.warp)} : i32, ttg.target = "hip:gfx942"}} {{
      tt.func private @f({arguments}) -> ({types}) {{
        {" ".join(lines)}
        tt.return {", ".join(values)} : {types}
    }} }}"""


def concat_module(operands, result):
    source, count = operands[0].layout, len(operands)
    names, types = ", ".join(f"%x{n}" for n in range(count)), ", ".join([spell(source)] * count)
    line = f"%r = amdg.concat {names} : {types} -> {spell(result.layout)}"
    return module(source, count, [line], ["%r"], result.layout)


def steps_module(source, count, steps):
    values, layout, lines = [f"%x{number}" for number in range(count)], source, []
    for step in steps:
        types, half = f": {spell(layout)} -> {spell(step.layout)}", len(values) // 2
        order = f"{{order = array<i32: {str(list(step.order))[1:-1]}>}}" if step.order else ""
        if step.op == "tt.join":
            pairs = zip(values[:half], values[half:], strict=True)
            lines += [f"{a}a = tt.join {a}, {b} {types}" for a, b in pairs]
            values = values[:half]
        else:
            results = "{0}a, {0}b" if step.op == "tt.split" else "{0}a"
            lines += [f"{results.format(v)} = {step.op} {v} {order} {types}" for v in values]
        values = [v + suffix for suffix in ("ab" if step.op == "tt.split" else "a") for v in values]
        layout = step.layout
    return module(source, count, lines, values, layout)


def ask_triton(modules, folder):
    """For each module, the (argument, register) of all that it returns, or None if invalid."""
    paths = [folder / f"{number}.mlir" for number in range(len(modules))]
    for path, text in zip(paths, modules, strict=True):
        path.write_text(text)
    worker = subprocess.run([sys.executable, __file__, *paths], capture_output=True, text=True)
    assert worker.returncode == 0, worker.stderr[-2000:]
    answers = (json.loads(path.with_suffix(".json").read_text()) for path in paths)
    return [answer and list(map(tuple, answer)) for answer in answers]


def test_triton_verifies_and_lowers_a_concat_alike(tmp_path):
    rng = random.Random(3)
    cases = [example[:2] for example in EXAMPLES] + [random_concat(rng) for _ in range(200)]
    answers = ask_triton([concat_module(*case) for case in cases], tmp_path)
    for case, answer in zip(cases, answers, strict=True):
        assert sources_or_none(*case) == answer, case
    assert 40 < answers.count(None) < len(cases) - 40


def test_triton_lowers_joins_and_splits_to_renaming(tmp_path):
    rng, modules, cases = random.Random(4), [], []
    for _ in range(80):
        source, count = random_source(rng), rng.choice((2, 4, 8))
        dim, interleaved = rng.randrange(len(source.shape)), rng.random() < 0.5
        result = interleave_layout(source, dim, count)
        result = result if interleaved else concat_layout(source, result.shape)
        result = reordered(rng, result) if rng.random() < 0.5 else result
        parts = numbered(count, source.shape)
        whole = np.stack(parts, dim + interleaved).reshape(result.shape)
        apart, together = [deal(part, source) for part in parts], [deal(whole, result)]
        modules += [
            steps_module(source, count, join_steps(source, result, dim, interleaved=interleaved)),
            steps_module(result, 1, split_steps(result, source, dim, interleaved=interleaved)),
        ]
        cases += [(apart, together), (together, apart)]
    answers = ask_triton(modules, tmp_path)
    for text, (given, wanted), answer in zip(modules, cases, answers, strict=True):
        assert answer, text
        moved = [given[operand][register] for operand, register in answer]
        assert np.array_equal(moved, np.concatenate(wanted)), text


def test_blocked_layouts_join_without_a_conversion():
    blocked = Blocked((1, 8), (4, 8), (2, 1), (1, 0))
    source = LinearLayout.from_blocked(blocked, (16, 64))
    wide = LinearLayout.from_blocked(blocked, (16, 256))
    woven = LinearLayout.from_blocked(interleave_blocked(blocked, 1, 2), (16, 128))
    joining = join_steps(source, wide, 1)
    assert [step.op for step in joining] == ["tt.join", "tt.join", "tt.trans", "tt.reshape"]
    splitting = split_steps(woven, source, 1, interleaved=True)
    assert [step.op for step in splitting] == ["tt.reshape", "tt.split"]
    assert join_steps(source, source, 1) == ()


def returned_registers(llvm):
    """Follows the moves of a lowered function. Any other op on its data is a `KeyError`."""
    sizes = re.findall(r"(%arg\d+): !llvm.struct<\((.*?)\)>", llvm)
    values = {
        name: {index: (number, index) for index in range(fields.count("f32"))}
        for number, (name, fields) in enumerate(sizes)
    }
    for result, op, rest in re.findall(r"(%\w+) = llvm\.([\w.]+) (.*)", llvm):
        operands, index = re.findall(r"%\w+", rest), re.search(r"\[(\d+)\]", rest)
        if op == "mlir.undef":
            values[result] = {}
        elif op == "extractvalue":
            values[result] = values[operands[0]][int(index[1])]
        elif op == "insertvalue":
            values[result] = values[operands[1]] | {int(index[1]): values[operands[0]]}

    def leaves(value):
        if isinstance(value, tuple):
            return [value]
        return [leaf for index in sorted(value) for leaf in leaves(value[index])]

    return leaves(values[re.search(r"llvm.return (%\w+)", llvm)[1]])


def lower_with_triton(path):
    from triton._C.libtriton import amd, ir

    context = ir.context()
    ir.load_dialects(context)
    amd.load_dialects(context)
    try:
        parsed = ir.parse_mlir_module(path, context)
    except RuntimeError:
        return None
    manager = ir.pass_manager(context)
    amd.passes.ttgpuir.add_allocate_shared_memory(manager)
    amd.passes.ttgpuir.add_to_llvmir(manager, "gfx942", True)
    manager.run(parsed, "concat")
    return returned_registers(parsed.str_nodebug())


if __name__ == "__main__":
    for file in sys.argv[1:]:
        Path(file).with_suffix(".json").write_text(json.dumps(lower_with_triton(file)))
