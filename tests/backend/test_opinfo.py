"""PyTorch's OpInfo samples, for every ATen op that we claim. The script runs all of the samples."""

import pytest
import torch
import torch.nn.functional as F
from check_opinfo import CLAIMED, INFOS, Tally, check, check_info

aten = torch.ops.aten

# Ops that no OpInfo reaches on a CPU: a call of each, and its meaning if a CPU cannot run it.
OTHERS = [
    "aten.alias(x) + aten._unsafe_index(x, [None, i])[:, :1] + aten.zero(x) + aten.copy(x, x[0])",
    "aten.hardshrink(x) + aten.softshrink(x) + aten.norm.Scalar(x)",
    "aten.index_put(x, [x > 0], x[0, 0])",
    "aten._int_mm((x * 9).char(), (x.T * 9).char())",
    "aten.native_batch_norm(x, x[0], x[1], None, None, True, 0.1, 1e-5)[0]",
    "torch.ops.prims.convert_element_type(x, torch.int32)",
    "aten._scaled_mm(x.to(f8), x.to(f8).T, x[0, 0], x[0, 1], out_dtype=x.dtype)",
    "F.scaled_dot_product_attention(q, q[:, :1], q[:, 1:], x > 0, enable_gqa=True)",
    ("torch.ops.codegen.rms_norm(x, [16], x[0], None)", "F.rms_norm(x, [16], x[0])"),
    (
        "torch.ops.codegen.scaled_dot_product_attention(q, q, q, None, 0.0, True, 0.3)",
        "F.scaled_dot_product_attention(q, q, q, is_causal=True, scale=0.3)",
    ),
    (
        "aten._scaled_dot_product_flash_attention(q, q, q, 0.0, True)[0]",
        "F.scaled_dot_product_attention(q, q, q, is_causal=True)",
    ),
    (
        "aten._scaled_dot_product_efficient_attention(q, q, q, q, False, scale=0.3)[0]",
        "F.scaled_dot_product_attention(q, q, q, q, scale=0.3)",
    ),
    (
        "aten._scaled_dot_product_cudnn_attention(q, q, q, None, False, 0.0, True)[0]",
        "F.scaled_dot_product_attention(q, q, q, is_causal=True)",
    ),
    (
        "aten._fused_rms_norm_backward(x.cos(), x, [16], x.square().mean(1, True).rsqrt(), x[0],"
        " [True, False])[0]",
        "torch.func.vjp(lambda y: F.rms_norm(y, [16], x[0]), x)[1](x.cos())[0]",
    ),
    (
        "aten.cudnn_batch_norm(x, x[0], x[1], x[2], x[3].abs(), False, 0.1, 1e-5)[0]",
        "F.batch_norm(x, x[2], x[3].abs(), x[0], x[1])",
    ),
]


def as_function(source):
    return eval(f"lambda x, q, i: [{source}]", globals() | {"F": F, "f8": torch.float8_e4m3fn})


@pytest.fixture(scope="module")
def tally():
    tally = Tally()
    for info in INFOS:
        check_info(info, tally, most=2)
    args = [torch.randn(16, 16), torch.randn(1, 2, 16, 16), torch.tensor([3, 0])]
    for case in OTHERS:
        source, meaning = (case, case) if isinstance(case, str) else case
        check(as_function(meaning), args, tally, source, traced=as_function(source))
    return tally


def test_no_sample_is_wrong_and_every_claimed_op_has_one_that_passes(tally):
    assert not tally.wrong
    assert tally.passed > 1200 and not [why for _, why in tally.refused if "trace" in why]
    # On a CPU, PyTorch takes this one apart. The GPU tests reach it.
    assert CLAIMED - tally.reached == {"_fused_rms_norm"}
