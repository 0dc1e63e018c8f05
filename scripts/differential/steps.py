"""Graphs that grow one random op at a time, over every op, dtype and view."""

import math
from contextlib import suppress

import numpy as np

from codegen import GraphError
from codegen.ir.dtypes import DType
from codegen.ir.ops.pointwise import DEFINITIONS, Rule

from .draft import Draft

_SIZES = [1, 1, 2, 3, 4, 5, 6, 7, 8, 13, 16, 17, 32, 48, 64, 100, 257, 520, 1031, 4096]
_RUN_TIME_SIZES = ["n"] * 4 + ["m"] * 2
_FLOATS = ["f32"] * 12 + ["bf16"] * 6 + ["f16"] * 4 + ["f8e4m3", "f8e5m2"]
_INTEGERS = ["i32", "i32", "i64", "i64", "i8", "u8"]
_DTYPES = _FLOATS + _INTEGERS + ["bool"] * 2
_COMMON = ["add"] * 8 + ["mul"] * 8 + ["sub"] * 4 + ["div", "maximum", "minimum", "where"] * 2
_POSITIVE_ONLY = {"sqrt", "rsqrt", "log", "log2", "log10", "log1p", "pow"}
_REDUCTIONS = ["sum"] * 4 + ["mean", "max"] * 2 + ["min", "prod", "var", "std", "logsumexp"]
_REDUCTIONS += ["any", "all"]
_NUMBERS = [0, 1, -1, 2, 3, -7, 100, 0.5, -0.5, 0.3, 1.5, -2.0]
_FILLS = [0, 1, 3, -2, 0.1, -math.inf, math.inf, math.nan]
_MOST_ELEMENTS = 30_000


class Steps(Draft):
    def graph(self):
        self.sizes = {"n": self.pick([0, 1, *[5, 37, 64, 300] * 3]), "m": self.pick([1, 2, 9, 64])}
        self.values = [self.input(self.shape())]
        steps = [
            *[self.pointwise] * 12,
            *[self.reduce] * 4,
            *[self.normalise, self.cast, self.reshape, self.transpose, self.slice, self.concat] * 2,
            *[self.activate, self.arg_reduce, self.halves, self.flip, self.pad, self.broadcast],
            *[self.stack, self.gather, self.take, self.source, self.source, self.contract],
        ]
        wanted = self.random.randint(3, self.pick([8, 16]))
        while len(self.values) < wanted:
            with suppress(GraphError):
                value = self.pick(steps)(self.pick(self.values[-3:] + self.values[-1:] * 3))
                shape = value.type.concrete_shape(self.sizes)
                if min(shape, default=0) >= 0 and math.prod(shape) <= _MOST_ELEMENTS:
                    self.values.append(value)
        read = self.finish(self.values[-1]).types
        loose = [value for value in self.values if value.name not in read and self.chance(0.5)]
        shared = self.random.sample(self.values, self.pick([0, 0, 1, 2]))
        return self.finish(self.values[-1], *loose, *shared)

    def size(self):
        return 0 if self.chance(0.015) else self.pick(_SIZES + _RUN_TIME_SIZES)

    def shape(self):
        rank = self.pick([0, *[1] * 4, *[2] * 10, *[3] * 5, 4, 4, 4, 5, 5])
        while True:
            shape = [self.size() for _ in range(rank)]
            if math.prod(self.sizes.get(size, size) or 1 for size in shape) <= _MOST_ELEMENTS // 2:
                return shape

    def input(self, shape, dtype=None):
        return self.declare(shape, dtype or self.dtype_of(_DTYPES))

    def axis(self, x):
        if not x.rank:
            raise GraphError("a scalar has no axis")
        return self.pick([-1, self.random.randrange(-x.rank, x.rank)])

    def axes(self, x):
        if self.chance(0.1):
            return None
        return sorted({self.axis(x) % x.rank for _ in range(self.pick([1, 1, 1, 2, 3]))})

    def partner(self, x):
        """Something that may broadcast with x."""
        if self.chance(0.45):
            return self.pick(self.values)
        shape = [size if self.chance(0.7) else 1 for size in x.shape]
        shape = [self.size() if size == 1 and self.chance(0.05) else size for size in shape]
        dtype = x.dtype if self.chance(0.6) else None
        return self.input(shape[self.random.randint(0, x.rank) // 2 :], dtype)

    def pointwise(self, x):
        name = self.pick([*DEFINITIONS, *_COMMON])
        definition = DEFINITIONS[name]
        if name in _POSITIVE_ONLY and self.chance(0.7):
            x = abs(x) + self.pick([0.5, 1])
        if definition.rule is Rule.BITS and x.dtype.is_float:
            x = x > 0 if self.chance(0.5) else self.input(x.shape, self.pick(_INTEGERS))
        operands = [x]
        while len(operands) < definition.arity - (name == "where"):
            other = self.pick(_NUMBERS) if self.chance(0.25) else self.partner(x)
            operands.insert(self.pick([0, 2, 2]), other)
        if name == "where":
            flags = self.partner(x)
            operands.insert(0, flags if flags.dtype is DType.BOOL else flags > self.pick([0, 1]))
        return self.op(name, *operands)

    def activate(self, x):
        if self.chance(0.6):
            return x.gelu(self.pick(["none", "tanh"]))
        return x.leaky_relu(self.pick([0.01, 0.2]))

    def cast(self, x):
        dtype = DType(self.dtype_of(_DTYPES))
        if x.dtype.is_float and dtype.is_integer:  # As a quantiser does it.
            x = x / (abs(self.partner(x).cast("f32")) + 0.25) if self.chance(0.3) else x * 10
            x = x.round() if self.chance(0.5) else x
            x = x.clip(0 if dtype is DType.U8 else -120, 120)
        return x.cast(dtype)

    def reduce(self, x):
        name = self.pick(_REDUCTIONS)
        options = {"ddof": self.pick([0, 1])} if name in ("var", "std") else {}
        if name == "prod" and x.dtype.is_float and self.chance(0.8):
            x = x / 32 + 1  # Or a long product would be only 0.
        return self.op(name, x, self.axes(x), self.chance(0.6), **options)

    def arg_reduce(self, x):
        axis = None if self.chance(0.15) else self.axis(x)
        return self.op(self.pick(["argmax", "argmin"]), x, axis, self.chance(0.6))

    def normalise(self, x):
        name = self.pick(["softmax"] * 2 + ["log_softmax", "layer_norm", "rms_norm", "group_norm"])
        if "softmax" in name:
            return self.op(name, x, self.axis(x))
        if name == "group_norm":
            shape, options = x.shape[1:2], {"num_groups": self.pick([1, 2, 4])}
        else:
            shape = x.shape[-self.pick([1, 1, 2]) :]
            options = {"normalized_shape": shape}
        parameters = [self.input(shape, x.dtype) for _ in range(self.pick([0, 1, 2]))]
        return self.op(name, x, *parameters, eps=self.pick([1e-2, 1e-5]), **options)

    def contract(self, x):
        (depth,), columns = x.shape[-1:] or [1], self.size()
        dtype = x.dtype if self.chance(0.8) else None
        match self.random.randrange(5):
            case 0:
                return x @ self.input(self.pick([[depth], [depth, columns]]), dtype)
            case 1:
                bias = [self.input([columns], dtype)] * self.chance(0.5)
                return x.linear(self.input([columns, depth], dtype), *bias)
            case 2:
                return x @ self.pick(self.values).mT
        ours = "abcdefghijkl"[: x.rank]
        sizes = dict(zip(ours, x.shape, strict=True)) | {"z": columns}
        theirs = "".join(self.random.sample([*sizes], min(len(sizes), self.pick([1, 2, 3]))))
        letters = [*dict.fromkeys(ours + theirs)]
        result = "".join(self.random.sample(letters, self.random.randint(0, len(letters))))
        other = self.input([sizes[letter] for letter in theirs], dtype)
        return x.einsum(other, equation=f"{ours},{theirs}->{result}")

    def reshape(self, x):
        match self.random.randrange(7):
            case 0:
                return x.expand_dims(self.random.randint(0, x.rank))
            case 1:
                return x.squeeze()
            case 2:
                return x.reshape(self.random.sample(x.shape, x.rank))
        shape, axis = list(x.shape), self.axis(x) % x.rank
        if self.chance(0.5):
            shape[axis : axis + 1] = self.random.sample([-1, self.pick([2, 3, 4, 8])], 2)
        else:
            shape[max(axis - 1, 0) : axis + 1] = [-1]
        return x.reshape(shape)

    def transpose(self, x):
        return x.transpose(self.random.sample(range(x.rank), x.rank))

    def slice(self, x):
        axis = self.axis(x)
        size = x.shape[axis].evaluate(self.sizes)
        start, stop = sorted(self.random.randint(0, size) for _ in "se")
        start = self.pick([None, start, start, -1, -3, 1])
        stop = self.pick([None, None, stop + 1, stop + 1, -1, x.shape[axis] // 2])
        return x.slice(axis, start, stop, self.pick([1, 1, 2, 3]))

    def flip(self, x):
        return x.flip(self.axes(x))

    def broadcast(self, x):
        shape = [self.size() if size == 1 else size for size in x.shape]
        return x.broadcast_to([self.pick([1, 3])] * self.chance(0.6) + shape)

    def pad(self, x):
        widths = [[self.pick([0, 0, 0, 1, 3, 8]) for _ in "ba"] for _ in x.shape]
        return x.pad(widths, self.pick(_FILLS[:6]))

    def concat(self, x):
        axis, shape, parts = self.axis(x), list(x.shape), [x]
        for _ in range(self.pick([1, 1, 1, 2, 4])):
            shape[axis] = self.pick([x.shape[axis], 0, 1, 5, 16, "m"])
            fresh = self.input(shape, x.dtype if self.chance(0.8) else None)
            parts.append(self.pick([x, x * 2, fresh, fresh]))
        return self.builder.concat(self.random.sample(parts, len(parts)), axis=axis)

    def stack(self, x):
        others = [self.pick([x + 1, self.input(x.shape)]) for _ in range(self.pick([1, 2]))]
        return self.builder.stack(x, *others, axis=self.random.randint(0, x.rank))

    def halves(self, x):
        """Rotations of the last axis, by halves or by pairs."""
        half = x.shape[-1].exact_div(2) if x.rank else None
        if half is None:
            raise GraphError("the last axis is odd")
        if self.chance(0.5):
            return x * self.builder.concat(x[..., half:], x[..., :half] * 2, axis=-1)
        return self.builder.stack(x[..., 1::2], x[..., ::2] * 2, axis=-1).reshape(x.shape)

    def gather(self, x):
        axis, shape = self.axis(x), list(x.shape)
        if self.chance(0.2):
            return x.gather(self.input(shape).argmax(axis, True), axis)
        shape[axis] = self.pick([1, 7, shape[axis]])
        return x.gather(self.input(shape, self.pick(_INTEGERS)), axis)

    def take(self, x):
        if x.dtype.is_integer and self.chance(0.5):
            return self.input([self.pick([5, 100]), *[self.size()] * self.chance(0.7)]).take(x)
        indices = self.input(self.pick([[], [5], [2, 3], ["m"]]), self.pick(_INTEGERS))
        return x.take(indices, self.axis(x))

    def source(self, x):
        """Combines x with an op that has no operands."""
        builder, dtype, last = self.builder, DType(self.dtype_of(_DTYPES)), x.shape[-1:]
        match self.random.randrange(6):
            case 0:
                made = builder.full(self.pick([x.shape, last, ()]), self.pick(_FILLS), dtype)
            case 1:
                made = builder.iota(x.shape, self.axis(x), self.dtype_of([*_DTYPES, "i32"]))
            case 2:
                start, step = self.pick([0, -3, 5]), self.pick([1, 2])
                stop = x.shape[self.axis(x)] * step + start
                made = builder.arange(stop, start, step, self.pick(["i64", "i32", "f32"]))
            case 3:
                made = builder.size(x.shape[self.axis(x)] * self.pick([1, 2]))
            case kind:
                shape = [size.constant if 0 < (size.constant or 0) < 20 else 1 for size in last]
                numbers = [self.random.randint(0, 9) for _ in range(math.prod(shape))]
                array = np.reshape(numbers, shape).astype(dtype.numpy)
                if kind == 4:
                    made = builder.tensor(dtype, shape, array.tobytes())
                else:
                    made = builder.constant(np.reshape(numbers, shape).tolist(), dtype)
        if self.chance(0.3):  # Work for constant folding.
            made = self.pick([self.pointwise, self.reduce, self.cast, self.flip, self.pad])(made)
        return self.op(self.pick(["add", "mul", "maximum", "less"]), x, made)
