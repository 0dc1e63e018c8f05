"""Rotary position embedding, through the builder.

codegen emit examples/rope.py:rope --target nvidia
"""

import codegen


def rope():
    b = codegen.Builder("rope")
    q = b.input("q", "bf16[tokens, 32, 128]")
    cos = b.input("cos", "f32[tokens, 1, 64]")
    sin = b.input("sin", "f32[tokens, 1, 64]")
    low, high = q[..., :64], q[..., 64:]
    rotated = b.concat([low * cos - high * sin, high * cos + low * sin], axis=-1)
    return b.build(rotated=rotated.cast("bf16"))
