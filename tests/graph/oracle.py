"""Runs a graph on PyTorch tensors, as written and simplified, and compares it with eager."""

import math

import torch

from codegen.gen.passes.simplify import simplify
from codegen.ir.builder import Builder
from codegen.ir.dtypes import DType
from codegen.ir.expr import Expr
from codegen.ir.ops.pointwise import DEFINITIONS
from codegen.ir.reference import evaluate
from codegen.ir.types import TensorType

# PyTorch has next to no arithmetic on 8-bit floats.
TORCH = {dtype: getattr(torch, dtype.long_name) for dtype in DType if not dtype.is_fp8}
# The fewest that a target can have, so that everything with an expansion is expanded.
PRIMITIVES = frozenset(n for n, d in DEFINITIONS.items() if not d.expansion and n != "ndtr")
INF, NAN = math.inf, math.nan


def randn(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape) + len(shape))
    return torch.randn(shape, generator=generator).to(dtype)


def type_of(tensor):
    return TensorType(DType.parse(tensor.dtype), tuple(map(Expr.of, tensor.shape)))


def build(make, *tensors):
    """The graph of `make`, which is given a value for each tensor."""
    builder = Builder()
    return builder.build(make(*(builder.input(f"x{i}", type_of(t)) for i, t in enumerate(tensors))))


def run(graph, tensors):
    arrays = [(t.float() if t.is_floating_point() else t).detach().numpy() for t in tensors]
    outputs = zip(graph.outputs, evaluate(graph, arrays), strict=True)
    return [torch.from_numpy(a.copy()).to(TORCH[graph.types[name].dtype]) for name, a in outputs]


def assert_computes(graph, tensors, expected, **tolerances):
    expected = list(expected) if isinstance(expected, tuple | list) else [expected]
    for stage, form in (("written", graph), ("simplified", simplify(graph, PRIMITIVES, {}))):
        torch.testing.assert_close(
            run(form, tensors),
            expected,
            equal_nan=True,
            msg=lambda text, stage=stage, form=form: f"{stage}: {text}\n{form}",
            **tolerances,
        )
