"""Sections that differ only in their buffers share code, and the others do not."""

import pytest
from support import assert_right

import codegen
from codegen.gen.running.samples import random_inputs


def updates(shape):
    """Twelve tensors, of which four have a step that differs only in the sign of a zero."""
    b = codegen.Builder("updates")
    rate, table = b.input("rate", "f32[1]"), b.input("table", "f32[50]")
    xs = [b.input(f"x{n}", f"f32[{shape}]") for n in range(12)]
    picks = [b.input(f"i{n}", "i32[300]") for n in range(3)]
    scaled = (1 / (x.abs() * (0.0 if n % 3 else -0.0)) > 0 for n, x in enumerate(xs))
    steps = (b.where(sign, x * rate, x) for sign, x in zip(scaled, xs, strict=True))
    return b.build(*steps, *(b.gather(table * rate, pick, axis=0) for pick in picks))


def norms(shape):
    b = codegen.Builder("norms")
    xs = [b.input(f"x{n}", f"f32[{shape}, {64 << n % 2}]") for n in range(10)]
    return b.build(b.stack([(x * x).sum() for x in xs]).sum())


def lookups(shape):
    b = codegen.Builder("lookups")
    xs = [b.input(f"x{n}", f"f32[{shape}, 40]") for n in range(12)]
    picks = [b.input(f"i{n}", f"i32[{shape}, 40]") for n in range(12)]
    rows = (b.gather(x, pick, axis=1) for x, pick in zip(xs, picks, strict=True))
    return b.build(*((row * (2.0 + n % 2)).max(axis=1) for n, row in enumerate(rows)))


@pytest.mark.parametrize("target", ["nvidia", "amd"])
@pytest.mark.parametrize(("make", "shape"), [(updates, 1031), (norms, "n"), (lookups, 1031)])
def test_each_section_works_on_its_own_buffers(make, shape, target):
    graph = make(shape)
    bundle = codegen.emit(graph, target)
    assert bundle.files[bundle.kernels[0].file].count("sections run this code") >= 2
    inputs = random_inputs(graph, {"n": 777} if shape == "n" else {})
    assert_right(graph, inputs, codegen.simulate(graph, target)(*inputs))


@pytest.mark.parametrize("target", ["nvidia", "amd"])
def test_a_chosen_buffer_is_still_read_in_whole_vectors(target):
    first, _ = codegen.check(codegen.emit(norms(1024), target))
    assert first.resources["widest_load_bytes"] == 16
