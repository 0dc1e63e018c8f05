"""The emulator runs the program, and a GPU the text. Triton's own parser shows that they agree."""

import pytest
from support import ROOT
from triton._C.libtriton import amd, ir, nvidia

import codegen
from codegen.gen.pipeline import lower
from codegen.gen.targets import find_target
from codegen.gen.targets.triton.lowering import lower_plan

# What the text has around and after the program's own ops.
_FRAMING = ("module", ".func", ".return", "yield", "warp_return", ".partitions")


def inner_first(region):
    for op in region.ops:
        for inner in op.regions:
            yield from inner_first(inner)
        yield op


def wiring(ops):
    """Each op's name, and the op and result that each operand is; None for a region's argument."""
    made, listed = {}, []
    for number, (name, operands, results) in enumerate(ops):
        listed.append((name, [made.get(operand) for operand in operands]))
        made |= {result: (number, place) for place, result in enumerate(results)}
    return listed


def parsed_ops(file):
    context, ops = ir.context(), []
    for dialects in (ir, nvidia, amd):
        dialects.load_dialects(context)

    def visit(op):
        operands = [op.get_operand(n).id() for n in range(op.get_num_operands())]
        if op.get_name() == "ttng.async_tma_copy_global_to_local":  # It reorders these two.
            operands[-3], operands[-2] = operands[-2], operands[-3]
        results = [op.get_result(n).id() for n in range(op.get_num_results())]
        ops.append((op.get_name(), operands, results))

    ir.parse_mlir_module(str(file), context).walk(visit)
    return [op for op in ops if not op[0].endswith(_FRAMING)]


@pytest.mark.parametrize(
    ("target", "arch"), [("nvidia", "sm_90"), ("nvidia", "sm_80"), ("amd", "gfx942")]
)
@pytest.mark.parametrize(
    "example",
    ["column_stats.yaml", "linear_gelu.yaml", "masked_softmax.json", "attention.py:attention"],
)
def test_the_text_wires_its_ops_as_the_program_does(example, target, arch, tmp_path):
    target = find_target(target, arch)
    plan = lower(codegen.load(ROOT / "examples" / example), target).plan
    functions = lower_plan(plan, target.architecture)
    for function, source in zip(functions, target.emit(plan).kernels, strict=True):
        (file := tmp_path / source.file).write_text(source.text)
        ours = ((op.name, op.operands, op.results) for op in inner_first(function.body))
        assert wiring(parsed_ops(file)) == wiring(ours)
