"""What the linalg and affine targets write."""

import re
import subprocess
import sys

import pytest
from support import ROOT

import codegen
from codegen import Builder, CheckError, MissingToolError

both = pytest.mark.parametrize("target", ["linalg", "affine"])


def bundle_of(target, function, *types):
    builder = Builder("f")
    inputs = [builder.input(name, type) for name, type in zip("xyz", types, strict=False)]
    return codegen.emit(builder.build(function(*inputs)), target)


def text_of(target, function, *types):
    bundle = bundle_of(target, function, *types)
    assert codegen.check(bundle)
    return "".join(bundle.files[kernel.file] for kernel in bundle.kernels)


@both
@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda x: x.exp() + x, "Elementwise"),
        (lambda x: x + x.builder.input("row", "f32[n]"), "Broadcast"),
        (lambda x: x.flip(0) + x, "Reshape"),
        (lambda x: x.T + x, "Transpose"),
        (lambda x: x.T.sum(0), "Reduction"),
    ],
)
def test_operator_type(target, function, kind):
    assert f'OperatorType = "{kind}"' in text_of(target, function, "f32[n, n]")


def test_a_pointwise_chain_is_one_generic_over_shaped_memrefs():
    text = text_of("linalg", lambda x, y: ((x + y.T).exp() * 2).tanh(), "f32[n, 8]", "f32[8, n]")
    assert text.count("linalg.generic") == 1
    assert "affine_map<(i, j) -> (j, i)>" in text and "memref<?x8xf32>" in text
    assert ".for" not in text


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x[:, 4::2] + 1, "memref.subview %x[0, 4] [6, 10] [1, 2]"),
        (lambda x: x.reshape([6, 3, 8]).max(-1), "memref.expand_shape %x [[0], [1, 2]]"),
        (lambda x: x.flip(1) + 1, "affine_map<(i, j) -> (i, 23 - j)>"),
    ],
)
def test_views_stay_structured(function, expected):
    text = text_of("linalg", function, "f32[6, 24]")
    assert expected in text and "memref.load" not in text


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        (2, '[2 : index], reduction_type = "x"'),
        (0, '[0 : index], reduction_type = "y"'),
        ((0, 2), '[0 : index, 2 : index], reduction_type = "x"'),
        (None, '[0 : index, 1 : index, 2 : index], reduction_type = "all"'),
    ],
)
def test_generics_carry_marks(axes, expected):
    text = text_of("linalg", lambda x: x.sum(axes), "f32[n, 5, m]")
    assert re.findall(r"reduction_axes = (.*)}", text) == [expected]


def test_tile_loops_have_ragged_tails():
    text = text_of("affine", lambda x, y: x + y.T, "f32[n, 1000]", "f32[1000, n]")
    assert re.search(r"affine.for %i.tile = 0 to %n step \d+", text)
    assert re.search(r"to min affine_map<\(d0\)\[s0\] -> \(d0 \+ \d+, s0\)>", text)
    assert "affine.load %y[%j, %i]" in text and "linalg" not in text


@pytest.mark.parametrize("axes", [0, 1, None])
def test_marks_name_the_depths_of_marked_loops_after_tiling(axes):
    text = text_of("affine", lambda x: x.sum(axes), "f32[n, m]")
    nest, marked, found = [], set(), []
    for number, line in enumerate(text.splitlines()):
        if "affine.for" in line:
            nest.append(number)
        elif "reduction_axes" in line:
            found.append({nest[int(depth)] for depth in re.findall(r"(\d+) : index", line)})
        elif line.startswith("  ") and line.strip().startswith("}"):
            closed = nest.pop()
            marked |= {closed} if "{reduction}" in line else set()
    assert len(found) == 2 and all(found)  # Tiles into lanes, then the lanes.
    assert set().union(*found) == marked


@both
def test_hostile_names_stay_inside_comments_and_identifiers(target):
    builder = Builder("exp")
    x, c0 = builder.input('x" }', "f32[mod, 4]"), builder.input("c0", "f32[mod, 4]")
    graph = builder.build((x.flip(0) + c0).exp().sum(0))
    assert codegen.check(codegen.emit(graph, target))
    assert codegen.verify(graph, target).is_right


@both
@pytest.mark.parametrize("file", ["f_kernel.mlir", "host.mlir"])
def test_check_reads_the_files_as_they_stand(target, file):
    bundle = bundle_of(target, lambda x: x + 1, "f32[4]")
    bundle.files[file] = bundle.files[file].replace("return", "return %missing : f32")
    with pytest.raises(CheckError, match=rf"{file}:\d+:\d+: error"):
        codegen.check(bundle)


def test_a_missing_tool_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingToolError, match="apt-get install mlir-22-tools"):
        codegen.check(bundle_of("linalg", lambda x: x + 1, "f32[4]"))


def test_emitting_imports_no_numpy():
    script = (
        "import sys, codegen; codegen.emit(codegen.load(sys.argv[1]), 'affine');"
        "sys.exit('numpy' in sys.modules)"
    )
    command = [sys.executable, "-c", script, str(ROOT / "examples" / "add_rmsnorm.yaml")]
    assert subprocess.run(command).returncode == 0
