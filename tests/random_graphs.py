"""Seeded random graphs over every kind of op, with inputs to match."""

import math
import os
import random
from contextlib import suppress

from codegen import Builder, GraphError
from codegen.gen.running.samples import random_inputs

_SIZES = [1, 2, 3, 4, 6, 8, 16, 17, 32, 48, 64, 100, 257, 520, "n", "n", "m"]
_DTYPES = ["f32"] * 4 + ["bf16", "bf16", "f16", "i32", "i64", "i8", "u8", "bool"]
_UNARY = ["neg", "abs", "square", "relu", "sign", "tanh", "sigmoid", "silu", "gelu", "erf", "sin"]
_BINARY = ["add", "add", "sub", "mul", "maximum", "minimum"]
_REDUCTIONS = ["sum", "sum", "mean", "max", "min", "var", "logsumexp", "any", "all"]
_MOST_ELEMENTS = 40_000


def seeds(usual_count):
    return range(int(os.environ.get("CODEGEN_RANDOM_GRAPHS", usual_count)))


def random_case(seed):
    """A graph, and its inputs."""
    maker = _Maker(seed)
    graph = maker.graph()
    return graph, random_inputs(graph, maker.sizes, seed)


class _Maker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sizes = {"n": self.random.choice([1, 5, 37, 300]), "m": self.random.choice([2, 9, 64])}
        self.builder = Builder(f"random_{seed}")
        self.values = []

    def graph(self):
        shape = [self.random.choice(_SIZES) for _ in range(self.random.choice([1, 2, 2, 2, 3, 4]))]
        while math.prod(self.sizes.get(size, size) for size in shape) > _MOST_ELEMENTS // 2:
            shape.pop(0)
        self.values.append(self.input(shape))
        steps = [
            *[self.unary, self.binary, self.binary, self.binary, self.reduce, self.reduce],
            *[self.normalise, self.cast, self.select, self.reshape, self.transpose, self.slice],
            *[self.concat, self.halves, self.rearrange, self.gather, self.position, self.divide],
        ]
        wanted = self.random.randint(2, 9)
        while len(self.values) < wanted:
            with suppress(GraphError):
                x = self.random.choice(self.values[-3:])
                value = self.random.choice(steps)(x)
                if value.type.numel.evaluate(self.sizes) <= _MOST_ELEMENTS:
                    self.values.append(value)
        extra = self.random.sample(self.values, self.random.choice([0, 0, 1, 2]))
        return self.builder.build(self.values[-1], *extra)

    def input(self, shape, dtype=None):
        text = f"{dtype or self.random.choice(_DTYPES)}[{', '.join(map(str, shape))}]"
        return self.builder.input(f"x{len(self.builder.inputs)}", text)

    def axis(self, x):
        if not x.rank:
            raise GraphError("a scalar has no axis")
        return self.random.choice([x.rank - 1, self.random.randrange(x.rank)])

    def partner(self, x):
        """Something that broadcasts with x."""
        if self.random.random() < 0.5:
            return self.random.choice(self.values)
        shape = [size if self.random.random() < 0.7 else 1 for size in x.shape]
        return self.input(shape[self.random.randint(0, x.rank) // 2 :])

    def unary(self, x):
        return self.builder.op(self.random.choice(_UNARY), x)

    def binary(self, x):
        other = self.random.choice([2, 0.3]) if self.random.random() < 0.2 else self.partner(x)
        return self.builder.op(self.random.choice(_BINARY), x, other)

    def divide(self, x):
        if x.dtype.is_float:
            return x / (abs(self.partner(x).cast("f32")) + 1)
        return self.builder.op(self.random.choice(["floor_divide", "remainder", "fmod"]), x, -7)

    def reduce(self, x):
        axes = sorted({self.axis(x) for _ in range(self.random.choice([1, 1, 2, 3]))})
        return self.builder.op(self.random.choice(_REDUCTIONS), x, axes, self.random.random() < 0.7)

    def normalise(self, x):
        op = self.random.choice(["softmax", "log_softmax", "layer_norm", "rms_norm"])
        return self.builder.op(op, x, *([self.axis(x)] if "softmax" in op else [1e-2]))

    def cast(self, x):
        return x.cast(self.random.choice(_DTYPES[:7] if x.dtype.is_float else _DTYPES))

    def select(self, x):
        return (self.input(x.shape[-1:], "f32") > 0).where(x, self.partner(x))

    def reshape(self, x):
        shape, axis = list(x.shape), self.axis(x)
        if self.random.random() < 0.5:
            shape[axis : axis + 1] = self.random.sample([-1, self.random.choice([2, 3, 4, 8])], 2)
        else:
            shape[max(axis - 1, 0) : axis + 1] = [-1]
        return x.reshape(shape)

    def transpose(self, x):
        return x.transpose(self.random.sample(range(x.rank), x.rank))

    def slice(self, x):
        axis = self.axis(x)
        size = x.shape[axis].evaluate(self.sizes)
        start = self.random.choice([0, self.random.randrange(size), -1])
        stop = self.random.choice([None, self.random.randint(start % size + 1, size)])
        return x.slice(axis, start, stop, self.random.choice([1, 1, 2, 3]))

    def concat(self, x):
        axis, shape = self.axis(x), list(x.shape)
        shape[axis] = self.random.choice([shape[axis], 1, 5, 16])
        parts = [x, self.random.choice([x * 2, self.input(shape, x.dtype)])]
        return self.builder.concat(self.random.sample(parts, 2), axis=axis)

    def halves(self, x):
        """Rotations of the last axis, by halves or by pairs."""
        half = x.shape[-1].exact_div(2) if x.rank else None
        if half is None:
            raise GraphError("the last axis is odd")
        if self.random.random() < 0.5:
            return x * self.builder.concat(x[..., half:], x[..., :half] * 2, axis=-1)
        return self.builder.stack(x[..., 1::2], x[..., ::2] * 2, axis=-1).reshape(x.shape)

    def rearrange(self, x):
        match self.random.randrange(3):
            case 0:
                return x.flip(self.axis(x))
            case 1:
                return x.pad([[self.random.choice([0, 0, 1, 8]) for _ in "ba"] for _ in x.shape], 1)
        return x.expand_dims(0).broadcast_to([3, *x.shape])

    def gather(self, x):
        axis, shape = self.axis(x), list(x.shape)
        shape[axis] = self.random.choice([1, 7])
        if self.random.random() < 0.5:
            return x.gather(self.input(shape, "i64") % 3 - 1, axis)
        return x.take(self.input([5], "i32"), axis)

    def position(self, x):
        if self.random.random() < 0.5:
            return x + self.builder.iota(x.shape, self.axis(x), "i32")
        x = self.input(x.shape) if x.dtype.is_float else x  # Near-ties have no one right answer.
        return self.builder.op(self.random.choice(["argmax", "argmin"]), x, self.axis(x), True)
