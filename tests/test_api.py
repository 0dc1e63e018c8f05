"""The Python functions: what they take, what they return, and what they refuse."""

import re

import numpy as np
import pytest
import torch

import codegen
from codegen import ArgumentError, Builder


def scale_graph(dtype="f32"):
    b = Builder("scale")
    x, w = b.input("x", f"{dtype}[n, 4]"), b.input("w", f"{dtype}[n, 1]")
    return b.build(y=x * w, first=x[0])


def ones(*shape):
    return np.ones(shape, np.float32)


def test_results_are_of_the_kind_given():
    x, w = torch.arange(8.0).reshape(4, 2).T.bfloat16(), torch.full((2, 1), 3.0).bfloat16()
    y, first = codegen.simulate(scale_graph("bf16"), "amd")(x, w.requires_grad_())
    assert torch.equal(y, x * 3) and torch.equal(first, x[0])
    y, first = codegen.simulate(scale_graph(), "amd")(ones(2, 4), ones(2, 1))
    assert type(y) is type(first) is np.ndarray


def test_one_output_is_not_a_tuple():
    b = Builder()
    assert codegen.simulate(b.build(b.input("x", "f32[3]").sum()), "nvidia")(ones(3)) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([ones(2, 4)], "scale takes 2 arguments (x, w), not 1"),
        ([ones(2, 4), [[1.0], [1.0]]], "'w' must be an array or a tensor, not list"),
        ([np.ones((2, 4)), ones(2, 1)], "'x' must be f32[n, 4], not float64[2, 4]"),
        ([ones(2, 4), ones(2)], "'w' must be f32[n, 1], not float32[2]"),
        ([ones(2, 4), ones(3, 1)], "'w' must be f32[n, 1], here [2, 1], not [3, 1]"),
        ([torch.ones(2, 4, device="meta"), ones(2, 1)], "'x' must be on the CPU"),
        ([ones(0, 4), ones(0, 1)], "(slice)"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(ArgumentError, match=re.escape(message)):
        codegen.simulate(scale_graph(), "nvidia")(*arguments)


@pytest.mark.parametrize("function", ["emit", "simulate", "compile", "verify"])
def test_a_path_is_not_a_graph(function):
    with pytest.raises(ArgumentError, match="expected a Graph, not str"):
        getattr(codegen, function)("graph.yaml", "nvidia")


def test_a_graph_is_not_a_bundle():
    with pytest.raises(ArgumentError, match="expected a Bundle, not Graph"):
        codegen.check(scale_graph())


@pytest.mark.parametrize("size", [-1, 2.5, "3"])
def test_a_size_is_a_whole_number(size):
    with pytest.raises(ArgumentError, match="the size n must be a whole number"):
        codegen.verify(scale_graph(), "nvidia", sizes={"n": size})


def test_verify_refuses_sizes_that_the_graph_cannot_take():
    b = Builder()
    x = b.input("x", "f32[n]")
    with pytest.raises(ArgumentError, match=r"input 'y' .* negative"):
        codegen.verify(b.build(x, b.input("y", "f32[n - 50]") + 1), "nvidia", sizes={"n": 3})
