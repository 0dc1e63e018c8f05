"""Chains that are not among the workloads, as plain PyTorch. Each comes with its shapes."""

import torch
import torch.nn.functional as F

import codegen


def alibi_window_attention(q, k, v, slopes):
    """Grouped heads: each of k and v serves several of q."""
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    position = torch.arange(q.shape[2], device=q.device)
    distance = position[:, None] - position
    scores = (q @ k.mT).float() * q.shape[-1] ** -0.5 - slopes[:, None, None] * distance
    scores = scores.masked_fill((distance < 0) | (distance >= 256), -torch.inf)
    return scores.softmax(-1).to(v.dtype) @ v


def gaussian_regression(x, points, values):
    """Nadaraya and Watson's estimate."""
    lengths = [t.float().square().sum(-1) for t in (x, points)]
    distances = lengths[0][:, None] + lengths[1] - 2 * (x @ points.T).float()
    weights = torch.exp(distances / (-2 * x.shape[1]))
    return ((weights.to(values.dtype) @ values) / weights.sum(-1, keepdim=True)).to(x.dtype)


def gated_narrow_mlp(x, gate, up, down):
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


def sigmoid_attention(q, k, v):
    weights = torch.sigmoid(q @ k.mT * q.shape[-1] ** -0.5 - 4)
    return weights.tril() @ v


# Full-size shapes, and then ragged ones.
CHAINS = {
    alibi_window_attention: (
        [(4, 16, 4096, 64), (4, 4, 4096, 64), (4, 4, 4096, 64), (16,)],
        [(1, 4, 403, 24), (1, 2, 403, 24), (1, 2, 403, 24), (4,)],
    ),
    gaussian_regression: (
        [(65536, 64), (8192, 64), (8192, 32)],
        [(203, 40), (333, 40), (333, 24)],
    ),
    gated_narrow_mlp: (
        [(262144, 128), (512, 128), (512, 128), (128, 512)],
        [(203, 72), (328, 72), (328, 72), (72, 328)],
    ),
    sigmoid_attention: ([(4, 16, 4096, 64)] * 3, [(2, 1, 333, 40)] * 3),
}


def traced(function, shapes):
    examples = [torch.empty(shape, dtype=torch.bfloat16, device="meta") for shape in shapes]
    return codegen.from_torch(function, examples)
