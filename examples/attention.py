"""Causal attention as plain ops. It becomes one kernel, which never writes the scores.

codegen explain examples/attention.py:attention --target nvidia
"""

import math

import codegen


def attention():
    b = codegen.Builder("attention")
    q, k, v = (b.input(name, "f16[32, tokens, 64]") for name in "qkv")
    scores = q.matmul(k.mT, out_dtype="f32", name="scores") * 0.125
    rows, columns = (b.iota(["tokens", "tokens"], axis, "i32") for axis in (0, 1))
    weights = (columns <= rows).where(scores, -math.inf).softmax(-1, name="weights")
    return b.build(b.matmul(weights.cast("f16"), v, name="mixed"))
