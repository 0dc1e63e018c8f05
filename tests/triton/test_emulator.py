"""The emulator finds the faults that a GPU would hide. Each test spoils a program that is right."""

from dataclasses import replace

import numpy as np
import pytest
from support import rewritten

from codegen import Builder, CheckError
from codegen.gen.pipeline import lower
from codegen.gen.running.simulation import Simulation
from codegen.gen.targets import find_target
from codegen.gen.targets.triton import target as triton_target
from codegen.gen.targets.triton.program import walk

X = np.arange(1000, dtype=np.float32)  # No tile divides it, so accesses have masks.


@pytest.fixture(params=["nvidia", "amd"])
def run_spoilt(request, monkeypatch):
    """`change` takes an op and its function, and gives another op, or None to drop it."""
    target, lower_plan = find_target(request.param), triton_target.lower_plan

    def run(change, function=lambda x: x + 1, x=X):
        def lower_and_spoil(*arguments):
            return [
                replace(f, body=rewritten(f.body, lambda op, f=f: change(op, f)))
                for f in lower_plan(*arguments)
            ]

        monkeypatch.setattr(triton_target, "lower_plan", lower_and_spoil)
        b = Builder("f")
        graph = b.build(y=function(b.input("x", f"f32[{len(x)}]")))
        return Simulation(lower(graph, target).plan, target)(x)

    return run


def first(name, function):
    return next(op for op in walk(function.body) if op.name == name)


def unmasked(name):
    return lambda op, _: replace(op, operands=op.operands[:-1]) if op.name == name else op


def test_an_unspoilt_program_is_right(run_spoilt):
    np.testing.assert_array_equal(run_spoilt(lambda op, _: op), X + 1)


def test_a_load_out_of_bounds(run_spoilt):
    with pytest.raises(CheckError, match=r"f_kernel: %\S+ reads x\[1000\], out of bounds"):
        run_spoilt(unmasked("tt.load"))


def test_a_store_out_of_bounds(run_spoilt):
    with pytest.raises(CheckError, match=r"f_kernel: writes y\[1000\], out of bounds"):
        run_spoilt(unmasked("tt.store"))


def test_a_load_before_the_start(run_spoilt):
    with pytest.raises(CheckError, match=r"reads x\[-1\], out of bounds"):
        run_spoilt(unmasked("tt.load"), lambda x: x.flip(0))


def test_an_output_that_is_written_in_part(run_spoilt):
    def stop_short(op, _):
        is_bound = op.name == "arith.constant" and op.attributes["value"] == len(X)
        return replace(op, attributes={"value": 997}) if is_bound else op

    with pytest.raises(CheckError, match=r"y\[997\] is never written \(3 elements in all\)"):
        run_spoilt(stop_short)


def test_a_store_to_an_input(run_spoilt):
    def store_where_loaded(op, function):
        source = first("tt.load", function).operands[0]
        return replace(op, operands=(source, *op.operands[1:])) if op.name == "tt.store" else op

    with pytest.raises(CheckError, match="writes to the input x"):
        run_spoilt(store_where_loaded)


def test_a_load_of_scratch_that_no_kernel_wrote(run_spoilt):
    def drop_first_stores(op, function):
        return None if op.name == "tt.store" and function.name == "f_kernel_0" else op

    with pytest.raises(CheckError, match=r"f_kernel_1: .* that nothing has written"):
        run_spoilt(drop_first_stores, lambda x: x.sum(), np.ones(1 << 22, np.float32))


def test_a_masked_lane_spoils_any_result_that_it_reaches(run_spoilt):
    def keep_padding(op, _):
        if op.name != "arith.select":
            return op
        return replace(op, operands=(op.operands[0], op.operands[1], op.operands[1]))

    assert run_spoilt(lambda op, _: op, lambda x: x.sum()) == X.sum()
    assert np.isnan(run_spoilt(keep_padding, lambda x: x.sum()))
