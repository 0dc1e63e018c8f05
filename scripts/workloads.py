"""The benchmark workloads: fused operators from today's models, written as plain PyTorch.

Each workload is a function of tensors and the shapes it is timed at. `flops` counts only matrix
products; the fewest bytes are the inputs read once plus the outputs written once.

Groups:
  stream   one pass over memory; the floor is memory bandwidth
  reduce   reductions that a row-at-a-time schedule reads more than once, or that cross rows
  matmul   matrix products with work before or after them
  chain    a large intermediate that need never reach memory
  small    decode-size work, where launches and host time dominate
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F

BF16, F16, F32, I64 = torch.bfloat16, torch.float16, torch.float32, torch.int64


class RunTime(int):
    """A size that is given to codegen's kernels at run time. The peers still take it as fixed."""


@dataclass(frozen=True)
class Arg:
    """Normal values times `scale`; integers in [0, scale) for int64; |values| if `positive`."""

    shape: tuple[int, ...]
    dtype: torch.dtype = BF16
    scale: float = 1.0
    positive: bool = False

    def make(self, device: str) -> torch.Tensor:
        if self.dtype == I64:
            return torch.randint(int(self.scale), self.shape, device=device)
        values = torch.randn(self.shape, device=device) * self.scale
        return (values.abs() if self.positive else values).to(self.dtype)

    def example(self) -> torch.Tensor:
        """To trace with: it has no memory, and its run-time sizes are marked."""
        tensor = torch.empty(self.shape, dtype=self.dtype, device="meta")
        for dim, size in enumerate(self.shape):
            if isinstance(size, RunTime):
                torch._dynamo.mark_dynamic(tensor, dim)
        return tensor


@dataclass(frozen=True)
class Workload:
    group: str
    fn: Callable
    args: tuple[Arg, ...]
    flops: float = 0.0


WORKLOADS: dict[str, Workload] = {}


def workload(group: str, *args: Arg, flops: float = 0.0) -> Callable:
    def register(fn: Callable) -> Callable:
        WORKLOADS[fn.__name__] = Workload(group, fn, args, flops)
        return fn

    return register


def rms(x, w):
    f = x.float()
    return (f * torch.rsqrt(f.square().mean(-1, keepdim=True) + 1e-6) * w).to(x.dtype)


def rotate(x, cos, sin):
    lo, hi = x.chunk(2, -1)
    return torch.cat([lo * cos - hi * sin, hi * cos + lo * sin], -1).to(x.dtype)


@workload("stream", Arg((16384, 8192)), Arg((8192,)))
def bias_gelu(x, b):
    return F.gelu(x + b)


@workload("stream", Arg((8192, 2 * 14336)))
def swiglu(x):
    gate, up = x.chunk(2, -1)
    return F.silu(gate) * up


@workload("stream", Arg((16384, 4096)), Arg((16384, 4096)), Arg((4096,)))
def add_rmsnorm(x, residual, w):
    h = x + residual
    return rms(h, w), h


@workload("stream", Arg((65536, 768), F16), Arg((768,), F16), Arg((768,), F16))
def layernorm(x, w, b):
    return F.layer_norm(x, w.shape, w, b)


@workload("stream", Arg((16, 16, 1000, 1000)), Arg((16, 1, 1, 1000)))
def masked_softmax(scores, mask):
    return torch.softmax(scores * 0.125 + mask, -1)


@workload(
    "stream",
    Arg((16384, 32, 128)),
    Arg((16384, 8, 128)),
    Arg((128,)),
    Arg((128,)),
    Arg((16384, 1, 64), F32),
    Arg((16384, 1, 64), F32),
)
def qk_norm_rope(q, k, wq, wk, cos, sin):
    return rotate(rms(q, wq), cos, sin), rotate(rms(k, wk), cos, sin)


@workload("stream", Arg((8192, 8192)), Arg((8192, 8192)))
def transpose_add(x, y):
    return (x + y.t()).contiguous()


@workload("stream", Arg((16384, 7168)), Arg((7168,)))
def rmsnorm_quant(x, w):
    blocks = rms(x, w).float().unflatten(-1, (-1, 128))
    scale = blocks.abs().amax(-1, keepdim=True).clamp_min(1e-4) / 127
    return (blocks / scale).round().to(torch.int8), scale


@workload("reduce", Arg((2048, 131072)))
def softmax_long(x):
    return torch.softmax(x, -1)


@workload("reduce", Arg((4096, 50257)), Arg((4096,), I64, 50257))
def cross_entropy_with_grad(logits, target):
    logp = torch.log_softmax(logits.float(), -1)
    hit = torch.arange(logits.shape[-1], device=logits.device) == target[:, None]
    return -logp.gather(-1, target[:, None]), (logp.exp() - hit.float()).to(logits.dtype)


@workload(
    "reduce",
    Arg((32768, 4096)),
    Arg((32768, 4096)),
    Arg((4096,)),
    Arg((32768, 1), F32),
    Arg((32768, 1), F32, positive=True),
)
def layernorm_backward(dy, x, w, mean, rstd):
    g, xhat = dy.float(), (x.float() - mean) * rstd
    gw = g * w
    dx = (gw - gw.mean(-1, keepdim=True) - xhat * (gw * xhat).mean(-1, keepdim=True)) * rstd
    return dx.to(x.dtype), (g * xhat).sum(0), g.sum(0)


@workload("reduce", Arg((32768, 3072)), Arg((32768, 3072)))
def silu_backward_bias_grad(dy, x):
    s = torch.sigmoid(x.float())
    dx = dy * s * (1 + x * (1 - s))
    return dx.to(x.dtype), dx.sum(0)


@workload("reduce", Arg((8, 256, 128, 128), F16), Arg((256,), F16), Arg((256,), F16))
def groupnorm_silu(x, w, b):
    return F.silu(F.group_norm(x, 32, w, b))


@workload("reduce", Arg((64, 56, 56, 256), F16))
def channel_stats(x):
    return torch.var_mean(x.float(), (0, 1, 2), correction=0)


@workload("reduce", *[Arg((1024, 64 * (1 + i % 16)), F32) for i in range(48)])
def gradient_norm(*grads):
    return torch.stack([g.square().sum() for g in grads]).sum().sqrt()


@workload(
    "matmul",
    Arg((8192, 4096)),
    Arg((4096, 4096), scale=1 / 64),
    Arg((4096,)),
    flops=2 * 8192 * 4096 * 4096,
)
def linear_gelu(x, w, b):
    return F.gelu(F.linear(x, w, b))


@workload(
    "matmul",
    Arg((16384, 1024)),
    Arg((3072, 1024), scale=1 / 32),
    Arg((3072, 1024), scale=1 / 32),
    flops=4 * 16384 * 1024 * 3072,
)
def gated_mlp(x, wg, wu):
    return F.silu(F.linear(x, wg)) * F.linear(x, wu)


@workload(
    "matmul",
    Arg((131072, 256)),
    Arg((256, 256), scale=1 / 16),
    Arg((131072, 256)),
    Arg((256,)),
    Arg((256,)),
    flops=2 * 131072 * 256 * 256,
)
def linear_add_layernorm(x, w, residual, gamma, beta):
    return F.layer_norm(F.linear(x, w) + residual, gamma.shape, gamma, beta)


@workload("chain", *[Arg((4, 16, 4096, 128))] * 3, flops=2 * 4 * 16 * 4096 * 4096 * 128)
def softcap_attention(q, k, v):
    """Causal, so `flops` counts the lower triangle alone."""
    scores = 50 * torch.tanh((q @ k.mT).float() * (128**-0.5 / 50))
    pos = torch.arange(q.shape[-2], device=q.device)
    scores = scores.masked_fill(pos[:, None] < pos, float("-inf"))
    return torch.softmax(scores, -1).to(v.dtype) @ v


@workload(
    "chain",
    *[Arg((256, 8, 384, 32))] * 4,
    Arg((1, 8, 384, 384)),
    flops=4 * 256 * 8 * 384 * 384 * 32,
)
def gated_pair_bias_attention(q, k, v, gate, bias):
    weights = torch.softmax((q @ k.mT).float() * 32**-0.5 + bias, -1).to(v.dtype)
    return (weights @ v) * torch.sigmoid(gate)


@workload(
    "chain",
    Arg((8192, 768)),
    Arg((50304, 768), scale=768**-0.5),
    Arg((8192,), I64, 50304),
    flops=2 * 8192 * 768 * 50304,
)
def linear_cross_entropy(h, w, target):
    logits = F.linear(h, w).float()
    return torch.logsumexp(logits, -1) - logits.gather(-1, target[:, None])[:, 0]


@workload("chain", Arg((262144, 128), F16), Arg((4096, 128), F16), flops=2 * 262144 * 128 * 4096)
def nearest_centroid(x, c):
    return (c.float().square().sum(-1) - 2 * (x @ c.t()).float()).min(-1)


@workload(
    "chain",
    Arg((262144, 128)),
    Arg((512, 128), scale=128**-0.5),
    Arg((128, 512), scale=512**-0.5),
    flops=4 * 262144 * 128 * 512,
)
def narrow_mlp(x, w1, w2):
    return x + F.linear(F.relu(F.linear(x, w1)), w2)


@workload("small", Arg((8, 4096)), Arg((8, 4096)), Arg((4096,)))
def decode_add_rmsnorm(x, residual, w):
    return add_rmsnorm(x, residual, w)


@workload(
    "small",
    Arg((8, 32, 128)),
    Arg((8, 8, 128)),
    Arg((128,)),
    Arg((128,)),
    Arg((8, 1, 64), F32),
    Arg((8, 1, 64), F32),
)
def decode_qk_norm_rope(q, k, wq, wk, cos, sin):
    return qk_norm_rope(q, k, wq, wk, cos, sin)


@workload("small", Arg((4, 151936)), Arg((4, 151936), F32, positive=True))
def decode_sample(logits, noise):
    return (torch.softmax(logits.float() / 0.7, -1) / noise).argmax(-1)
