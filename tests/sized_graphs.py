"""Graphs whose best kernels change with the token count."""

import codegen


def linear(tokens="tokens"):
    b = codegen.Builder("linear")
    x, w = b.input("x", f"bf16[{tokens}, 2048]"), b.input("w", "bf16[2048, 256]")
    return b.build(y=x @ w)


def long_rows(tokens="tokens"):
    b = codegen.Builder("long_rows")
    return b.build(y=b.softmax(b.input("x", f"f16[{tokens}, 131072]"), -1))


def column_sums(tokens="tokens"):
    b = codegen.Builder("column_sums")
    x = b.input("x", f"f32[{tokens}, 384]")
    return b.build(total=x.square().sum(0))


def norm_after_linear(tokens="tokens"):
    """It fuses in several ways."""
    b = codegen.Builder("norm_after_linear")
    x, w = b.input("x", f"bf16[{tokens}, 4096]"), b.input("w", "bf16[4096, 128]")
    return b.build(y=b.rms_norm(x @ w, b.input("scale", "bf16[128]")))


def weight_gradient(tokens="tokens"):
    b = codegen.Builder("weight_gradient")
    dy, x = (b.input(name, f"bf16[{tokens}, 128]") for name in ("dy", "x"))
    return b.build(dw=dy.transpose([1, 0]) @ x)


def layers(count=5):
    """Too many areas to choose together, and two sizes."""
    b = codegen.Builder("layers")
    x, w = b.input("x", "f16[batch, tokens, 512]"), b.input("w", "f16[512, 512]")
    for _ in range(count):
        x = b.softmax(x @ w, -1)
    return b.build(y=x)


GRAPHS = {f.__name__: f for f in (linear, long_rows, column_sums, norm_after_linear, layers)}
