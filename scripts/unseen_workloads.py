"""The second benchmark set: the workloads at other shapes, and ten fused ops that they lack.

The shapes are small, odd, prime, very wide, very tall or given at run time. Each group has about
the share of them that it has of the first set. All were drawn before any was timed.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from workloads import F32, I64, WORKLOADS, Arg, RunTime, Workload, rms


def _rope_shapes(tokens, q_heads, k_heads, width):
    q, k = ((tokens, heads, width) for heads in (q_heads, k_heads))
    return [q, k, (width,), (width,), *[(tokens, 1, width // 2)] * 2]


# From a workload's sizes to the shapes of its arguments.
_SHAPES = {
    "bias_gelu": lambda n, d: [(n, d), (d,)],
    "swiglu": lambda n, d: [(n, 2 * d)],
    "add_rmsnorm": lambda n, d: [(n, d), (n, d), (d,)],
    "layernorm": lambda n, d: [(n, d), (d,), (d,)],
    "masked_softmax": lambda b, h, n: [(b, h, n, n), (b, 1, 1, n)],
    "qk_norm_rope": _rope_shapes,
    "transpose_add": lambda m, n: [(m, n), (n, m)],
    "rmsnorm_quant": lambda n, d: [(n, d), (d,)],
    "softmax_long": lambda n, d: [(n, d)],
    "cross_entropy_with_grad": lambda n, classes: [(n, classes), (n,)],
    "layernorm_backward": lambda n, d: [(n, d), (n, d), (d,), (n, 1), (n, 1)],
    "silu_backward_bias_grad": lambda n, d: [(n, d)] * 2,
    "groupnorm_silu": lambda b, c, side: [(b, c, side, side), (c,), (c,)],
    "channel_stats": lambda b, side, c: [(b, side, side, c)],
    "gradient_norm": lambda vocabulary, d: [
        (vocabulary, d),
        *[(3 * d, d), (3 * d,), (d, d), (4 * d, d), (4 * d,), (d, 4 * d), (d,)] * 2,
    ],
    "linear_gelu": lambda n, d, out: [(n, d), (out, d), (out,)],
    "gated_mlp": lambda n, d, out: [(n, d), (out, d), (out, d)],
    "linear_add_layernorm": lambda n, d: [(n, d), (d, d), (n, d), (d,), (d,)],
    "softcap_attention": lambda b, h, n, d: [(b, h, n, d)] * 3,
    "gated_pair_bias_attention": lambda b, h, n, d: [*[(b, h, n, d)] * 4, (1, h, n, n)],
    "linear_cross_entropy": lambda n, d, classes: [(n, d), (classes, d), (n,)],
    "nearest_centroid": lambda n, d, centroids: [(n, d), (centroids, d)],
    "narrow_mlp": lambda n, d, hidden: [(n, d), (hidden, d), (d, hidden)],
    "decode_add_rmsnorm": lambda n, d: [(n, d), (n, d), (d,)],
    "decode_qk_norm_rope": _rope_shapes,
    "decode_sample": lambda n, classes: [(n, classes)] * 2,
}

SIZES = {
    "bias_gelu": [(9973, 3001), (RunTime(1500), 3072)],
    "swiglu": [(RunTime(5000), 11008)],
    "add_rmsnorm": [(4096, 18432), (RunTime(3000), 2880)],
    "layernorm": [(8191, 4099), (1000000, 96)],
    "masked_softmax": [(64, 12, 197)],
    "qk_norm_rope": [(RunTime(6000), 28, 4, 96)],
    "transpose_add": [(4099, 8191), (500000, 48)],
    "rmsnorm_quant": [(1000, 5120)],
    "softmax_long": [(64, 262144), (1531, 100003)],
    "cross_entropy_with_grad": [(RunTime(2048), 128256), (65536, 1000)],
    "layernorm_backward": [(8192, 12288), (100000, 384)],
    "silu_backward_bias_grad": [(12289, 1365)],
    "groupnorm_silu": [(2, 320, 64), (16, 128, 111)],
    "channel_stats": [(256, 28, 96)],
    "gradient_norm": [(50257, 768)],
    "linear_gelu": [(RunTime(1000), 1280, 5120), (3001, 1001, 2051)],
    "gated_mlp": [(48, 4096, 14336), (20000, 576, 1536)],
    "linear_add_layernorm": [(50000, 384)],
    "softcap_attention": [(2, 8, 3001, 256), (16, 12, RunTime(700), 64)],
    "gated_pair_bias_attention": [(211, 4, 211, 32)],
    "linear_cross_entropy": [(2000, 2048, 128256)],
    "nearest_centroid": [(500009, 64, 1000), (10000, 768, 16384)],
    "narrow_mlp": [(RunTime(100000), 96, 384)],
    "decode_add_rmsnorm": [(1, 7168), (RunTime(37), 5120)],
    "decode_qk_norm_rope": [(RunTime(3), 64, 4, 128)],
    "decode_sample": [(1, 262144), (33, 50257)],
}


def resized(name, *sizes):
    """Class numbers and the scale of a product's weights follow the new sizes."""
    workload, args = WORKLOADS[name], []
    for arg, shape in zip(workload.args, _SHAPES[name](*sizes), strict=False):
        scale = sizes[-1] if arg.dtype == I64 else 1 if arg.scale == 1 else shape[-1] ** -0.5
        args.append(replace(arg, shape=shape, scale=scale))
    return Workload(workload.group, workload.fn, tuple(args))


def _label(name, sizes):
    """A run-time size is in parentheses."""
    return f"{name} " + "x".join(f"({n})" if isinstance(n, RunTime) else str(n) for n in sizes)


def moe_route(logits):
    """Mixtral's: the best two experts for each token, and their weights."""
    first, one = logits.max(-1, keepdim=True)
    experts = torch.arange(logits.shape[-1], device=logits.device)
    second, other = logits.masked_fill(experts == one, float("-inf")).max(-1, keepdim=True)
    return torch.softmax(torch.cat([first, second], -1), -1), torch.cat([one, other], -1)


def moe_combine(outputs, slots, weights, shared):
    """DeepSeek-V3's: each token's rows of the experts' outputs, weighted, and a shared expert."""
    return (outputs[slots] * weights[..., None]).sum(1).to(shared.dtype) + shared


def clamped_swiglu(x, bias):
    """gpt-oss's, whose gate and linear columns alternate."""
    h = x + bias
    gate, up = h[..., ::2].clamp(max=7), h[..., 1::2].clamp(-7, 7)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


def sandwich_norm(x, residual, after, before):
    """Gemma 3's: a norm after one block, the residual, and a norm before the next."""
    h = residual + rms(x, 1 + after.float())
    return rms(h, 1 + before.float()), h


def adaln_modulate(x, y, modulation):
    """FLUX's: a gated residual, and a norm whose shift and scale belong to the image."""
    gate, shift, scale = modulation[:, None].chunk(3, -1)
    h = x + gate * y
    return F.layer_norm(h, h.shape[-1:], eps=1e-6) * (1 + scale) + shift, h


def causal_conv(x, taps, bias):
    """Mamba-2's and Qwen3-Next's: a few taps along the tokens for each channel, and SiLU."""
    tokens, padded = x.shape[1], F.pad(x, (0, 0, len(taps) - 1, 0))
    return F.silu(sum(padded[:, n : n + tokens] * tap for n, tap in enumerate(taps)) + bias)


def partial_rope(x, cos, sin):
    """GLM-4's: neighbouring pairs rotate, in the first half of each head alone."""
    turned, kept = x.chunk(2, -1)
    even, odd = turned[..., ::2], turned[..., 1::2]
    pairs = torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1)
    return torch.cat([pairs.flatten(-2).to(x.dtype), kept], -1)


def fp8_block_quant(w):
    """DeepSeek-V3's weights: one scale for each block of 128 by 128."""
    blocks = w.float().unflatten(1, (-1, 128)).unflatten(0, (-1, 128))
    scale = blocks.abs().amax((1, 3), keepdim=True).clamp_min(1e-4) / 448
    return (blocks / scale).to(torch.float8_e4m3fn).view(w.shape), scale[:, 0, :, 0]


def sink_attention(q, k, v, sinks):
    """gpt-oss's: grouped queries, a window of 128 tokens, and a sink that takes some weight."""
    scores = (q @ k.mT).float() * q.shape[-1] ** -0.5
    pos = torch.arange(q.shape[-2], device=q.device)
    scores = scores.masked_fill((pos[:, None] < pos) | (pos[:, None] >= pos + 128), float("-inf"))
    peak = torch.maximum(scores.amax(-1, keepdim=True), sinks)
    powers = (scores - peak).exp()
    return (powers / (powers.sum(-1, keepdim=True) + (sinks - peak).exp())).to(v.dtype) @ v


def distillation_loss(student, teacher):
    """Gemma's: the divergence of each token's distribution from a teacher's, at a temperature."""
    logq, logp = (torch.log_softmax(logits.float() / 2, -1) for logits in (student, teacher))
    return (logp.exp() * (logp - logq)).sum(-1)


def _op(fn, *args):
    return fn.__name__, Workload("new", fn, args)


UNSEEN: dict[str, Workload] = {
    _label(name, sizes): resized(name, *sizes) for name in WORKLOADS for sizes in SIZES[name]
} | dict(
    [
        _op(moe_route, Arg((131072, 64), F32)),
        _op(
            moe_combine,
            Arg((32768, 7168)),
            Arg((4096, 8), I64, 32768),
            Arg((4096, 8), F32, positive=True),
            Arg((4096, 7168)),
        ),
        _op(clamped_swiglu, Arg((32768, 5760), scale=4), Arg((5760,))),
        _op(sandwich_norm, *[Arg((8192, 5376))] * 2, *[Arg((5376,))] * 2),
        _op(adaln_modulate, *[Arg((4, 4608, 3072))] * 2, Arg((4, 3 * 3072))),
        _op(causal_conv, Arg((4, 4096, 8192)), Arg((4, 8192)), Arg((8192,))),
        _op(partial_rope, Arg((16384, 32, 128)), *[Arg((16384, 1, 32), F32)] * 2),
        _op(fp8_block_quant, Arg((7168, 18432))),
        _op(
            sink_attention,
            Arg((8, 8, 2048, 64)),
            *[Arg((8, 1, 2048, 64))] * 2,
            Arg((8, 8, 1, 1), F32),
        ),
        _op(distillation_loss, *[Arg((1024, 262144), scale=2)] * 2),
    ]
)
