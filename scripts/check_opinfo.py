"""Runs PyTorch's own OpInfo samples through the backend's kernels, in the NVIDIA emulator.

A sample passes, or an op of it is refused by name and runs in PyTorch, or it is wrong. The tests
take a few samples of each op; this takes them all, in several dtypes, and their gradients.

    python scripts/check_opinfo.py [NAME ...]
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from codegen.gen.backend.compiler import compile_graph
from codegen.gen.backend.decompositions import backend_decompositions
from codegen.gen.backend.options import Options
from codegen.gen.importers.aten import DECOMPOSED, RULES
from codegen.gen.importers.fx import op_name

CLAIMED = frozenset({*RULES, *DECOMPOSED})
DTYPES = (torch.float32, torch.bfloat16, torch.int64, torch.bool)

# OpInfos whose names are not those of the ATen ops that they reach.
_OTHER_NAMES = """__getitem__ batch_norm bilinear contiguous cross cross_entropy diag einsum float
instance_norm layer_norm group_norm linalg.cross linalg.vector_norm linear log_softmax logsigmoid
matmul nll_loss pad prelu reshape softmax to"""
_UNDEFINED = ("empty", "empty_like", "new_empty")  # Their values may be anything.
_GRADIENTS = """elu gelu hardtanh layer_norm leaky_relu log_softmax nll_loss relu rms_norm select
sigmoid silu slice softmax tanh"""


def short_name(info):
    return (
        info.name.removeprefix("nn.functional.")
        .removeprefix("torch.ops.aten.")
        .removesuffix("_default")
    )


INFOS = [info for info in op_db if short_name(info) in {*CLAIMED, *_OTHER_NAMES.split()}]


@dataclass
class Tally:
    passed: int = 0
    refused: Counter = field(default_factory=Counter)  # By op and reason.
    wrong: list = field(default_factory=list)
    reached: set = field(default_factory=set)  # The claimed ops of the samples that passed.


def check(fn, args, tally, title, compare=True, traced=None):
    """`fn` takes the tensors of a sample. `traced` stands for it if only a GPU can run that."""
    reports, seen = [], set()

    def noting(name, decompose, *args, **kwargs):
        seen.add(name)
        return decompose(*args, **kwargs)

    table = {
        op: partial(noting, op.overloadpacket.__name__, decompose)
        for op, decompose in backend_decompositions().items()
    }
    expected = fn(*tree_map_only(torch.Tensor, torch.clone, args))
    try:
        with enable_python_dispatcher():
            module = make_fx(traced or fn, table, "fake", _allow_non_fake_inputs=True)(*args)
    except Exception as error:  # Dynamo would leave such a call to PyTorch too.
        tally.refused[
            title.partition(" ")[0], f"PyTorch cannot trace it: {type(error).__name__}"
        ] += 1
        return
    try:
        options = Options(simulate="nvidia", report=reports.append)
        results = compile_graph(options, "inference", module, args)(list(args))
        for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            if compare and not _agrees_in_f32(result, fn, args, number):
                torch.testing.assert_close(result, wanted, equal_nan=True, **_tolerance(wanted))
    except Exception as error:
        tally.wrong.append(f"{title}: {type(error).__name__}: {error}")
        return
    tally.refused.update(reports[0].in_pytorch.keys())
    if not reports[0].in_pytorch:
        tally.passed += 1
        # PyTorch's dispatcher takes a few ops apart before our table is asked.
        seen.update(set(re.findall(r"\w+", title)).intersection(DECOMPOSED))
        tally.reached |= seen | {op_name(n) for n in module.graph.nodes if n.op == "call_function"}


def _agrees_in_f32(result, fn, args, number):
    """Eager rounds between the steps of a 16-bit op, which can tip a truncation. We do not."""
    if result.dtype is not torch.bfloat16:
        return False
    wide = [arg.float() if arg.dtype is result.dtype else arg.clone() for arg in args]
    return torch.equal(result, fn(*wide)[number].to(result.dtype))


def _tolerance(wanted):
    """Eager rounds after each step, and a sum's error goes with its largest terms."""
    if not wanted.is_floating_point() or not wanted.numel():
        return {}
    share = 2e-5 if wanted.itemsize > 2 else 2e-2
    largest = float(wanted.nan_to_num(0, 0, 0).abs().max())
    return {"rtol": 5 * share, "atol": share * max(min(largest, 100), 1)}


def _as_function(info, sample, gradient):
    leaves, tree = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def fn(*tensors):
        given = dict(zip(places, tensors, strict=True))
        first, args, kwargs = tree_unflatten([given.get(*item) for item in enumerate(leaves)], tree)
        if not gradient:
            results = tree_leaves(info.op(first, *args, **kwargs))
            return [result for result in results if isinstance(result, torch.Tensor)]
        first = first.detach().requires_grad_()
        result = info.op(first, *args, **kwargs)
        return list(torch.autograd.grad(result, first, result.detach().cos()))

    return fn, [leaves[at] for at in places]


def check_info(info, tally, dtypes=DTYPES, most=None):
    """With `most`, takes that many samples of each dtype, evenly spread."""
    for dtype in (dtype for dtype in dtypes if info.supports_dtype(dtype, "cpu")):
        torch.manual_seed(0)
        samples = list(enumerate(info.sample_inputs("cpu", dtype)))
        samples = [item for item in samples if not item[1].kwargs.get("dropout_p")]
        if most and len(samples) > most:
            samples = [samples[(2 * n + 1) * len(samples) // (2 * most)] for n in range(most)]
        has_gradient = dtype is torch.float32 and short_name(info) in _GRADIENTS.split()
        for number, sample in samples:
            for gradient in (False, True)[: 1 + has_gradient]:
                title = f"{info.full_name} {dtype} #{number}{' gradient' * gradient}"
                with warnings.catch_warnings(action="ignore"):
                    fn, args = _as_function(info, sample, gradient)
                    check(fn, args, tally, title, compare=info.name not in _UNDEFINED)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="OpInfos to run; by default all that we claim")
    parser.add_argument("--most", type=int, help="samples for each op and dtype")
    options, tally = parser.parse_args(), Tally()
    for info in INFOS:
        if not options.names or short_name(info) in options.names:
            before = len(tally.wrong)
            check_info(info, tally, most=options.most)
            for wrong in tally.wrong[before:]:
                print("wrong:", " ".join(wrong.split())[:300], flush=True)
    for (op, reason), count in sorted(tally.refused.items()):
        print(f"refused: {count} x {op}: {reason}")
    print("not reached:", *sorted(CLAIMED - tally.reached))
    print(f"{tally.passed} passed, {tally.refused.total()} refused, {len(tally.wrong)} wrong")
    return 1 if tally.wrong else 0


if __name__ == "__main__":
    sys.exit(main())
