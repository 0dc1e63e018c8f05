"""Seeded random programs that use descriptors in every way that the builder offers."""

import random

from codegen.gen.targets.triton.descriptors import ProgramBuilder
from codegen.gen.targets.triton.descriptors.encodings import bits_of
from codegen.ir.layouts import NvmmaShared, SwizzledShared

ELEMENTS = ("f16", "bf16", "f32", "f64", "i8", "i32", "f8E4M3FN", "f8E5M2")
_LEADING = [(), (1,), (1,), (4,), (8,), (32,), (1, 16), (2, 4), (1, 1, 8), (1, 2, 1, 2)]
_DEEPEST = 3


def random_program(seed, *, crossed=False):
    """With `crossed`, a `while` forwards any descriptors, whatever it carries."""
    draw = random.Random(seed)
    ctas = draw.choice((1, 1, 1, 2, 4))
    types = [
        ((*draw.choice(_LEADING), draw.choice((4, 8, 16, 32, 64, 256))), draw.choice(ELEMENTS))
        for _ in range(draw.randint(1, 3))
    ]
    functions = []
    for left in reversed(range(draw.choice((1, 1, 2, 3)))):
        public = not left or draw.random() < 0.2
        writer = _Writer(draw, ProgramBuilder(f"f{left}", public), ctas, crossed, functions)
        functions = [*functions, writer.function(types)]
    return functions


class _Writer:
    def __init__(self, draw, builder, ctas, crossed, callees):
        self.draw, self.builder, self.ctas, self.crossed = draw, builder, ctas, crossed
        self.callees = callees
        self.made = 0

    def function(self, types):
        types = types + self.draw.choices(types, k=self.draw.randint(0, 3))
        scope = [self.builder.argument(f"d{n}", *type) for n, type in enumerate(types)]
        scope = self.block(scope, 0, self.draw.randint(2, 8))
        if self.draw.random() < 0.3:
            self.builder.return_(*self.some(scope))
        return self.builder.function()

    def block(self, scope, depth, length):
        scope = list(scope)
        weights = {self.read: 10, self.write: 4, self.make: 2, self.select: 1}
        weights |= {self.call: 2} if self.callees else {}
        weights |= {self.for_: 2, self.if_: 2, self.while_: 2} if depth < _DEEPEST else {}
        for step in self.draw.choices([*weights], [*weights.values()], k=length):
            scope += step(scope, depth + 1) or ()
        return scope

    def inner(self, scope, depth):
        return self.block(scope, depth, self.draw.randint(0, 3))

    def some(self, scope):
        return self.draw.choices(scope, k=self.draw.choice((0, 1, 1, 2, 3)))

    def like(self, scope, models):
        return [self.draw.choice([d for d in scope if d.type == m.type]) for m in models]

    def tile(self, descriptor):
        """The shape of a copy, whether it moves scattered rows, and a CTA split."""
        shape, bits = descriptor.type.shape, bits_of(descriptor.type.element)
        by_rows = shape[:-1] == (1,) and shape[1] * bits >= 256 and bits <= 32
        if by_rows := by_rows and self.draw.random() < 0.7:
            shape = (self.draw.choice((8, 16, 64)), shape[1])
        while len(shape) > 1 and shape[0] == 1 and self.draw.random() < 0.4:
            shape = shape[1:]
        return shape, by_rows, self.split(shape)

    def split(self, shape):
        parts = [1] * len(shape)
        for _ in range(self.ctas.bit_length() - 1):
            parts[self.draw.choice([d for d, size in enumerate(shape) if size > parts[d]])] *= 2
        return tuple(parts)

    def read(self, scope, depth):
        descriptor = self.draw.choice(scope)
        shape, by_rows, split = self.tile(descriptor)
        if by_rows:
            tile = self.builder.gather(descriptor, shape[0], cta_split=split)
        else:
            tile = self.builder.load(descriptor, shape, cta_split=split)
        for _ in range(self.draw.choice((0, 0, 1, 1, 1, 2))):
            if self.draw.random() < 0.2:
                self.builder.if_(lambda: self.buffer(tile))
            else:
                self.buffer(tile)
        if self.draw.random() < 0.15:
            (target,) = self.like(scope, [descriptor])
            (self.builder.scatter if by_rows else self.builder.store)(target, tile)

    def buffer(self, tile):
        shape, bits = tile.type.shape, bits_of(tile.type.element)
        swizzle, transposed = self.draw.choice((0, 32, 32, 64, 128)), self.draw.random() < 0.15
        encoding = NvmmaShared(swizzle, bits, transposed, len(shape), self.split(shape))
        if self.draw.random() < 0.1:
            encoding = SwizzledShared(1, 1, 1, tuple(reversed(range(len(shape)))))
        self.draw.choice((self.builder.local_alloc, self.builder.local_store))(tile, encoding)

    def write(self, scope, depth):
        descriptor = self.draw.choice(scope)
        shape, by_rows, split = self.tile(descriptor)
        tile = self.builder.tensor(shape, descriptor.type.element, cta_split=split)
        store = self.draw.choice((self.builder.store, self.builder.reduce_store))
        (self.builder.scatter if by_rows else store)(descriptor, tile)

    def make(self, scope, depth):
        type = self.draw.choice(scope).type
        self.made += 1
        make = self.draw.choice((self.builder.make_descriptor, self.builder.reinterpret_descriptor))
        return [make(f"made{self.made}", type.shape, type.element)]

    def select(self, scope, depth):
        first = self.draw.choice(scope)
        return [self.builder.select(first, *self.like(scope, [first]))]

    def call(self, scope, depth):
        callee = self.draw.choice(self.callees)
        return self.builder.call(callee, *self.like(scope, callee.body.arguments))

    def if_(self, scope, depth):
        models = self.some(scope)

        def branch():
            return self.like(self.inner(scope, depth), models)

        return self.builder.if_(branch, branch)

    def for_(self, scope, depth):
        return self.builder.for_(
            self.some(scope), lambda *d: self.like(self.inner([*scope, *d], depth), d)
        )

    def while_(self, scope, depth):
        initial = self.some(scope)

        def condition(*carried):
            visible = self.inner([*scope, *carried], depth)
            if not self.crossed:
                return carried
            return self.like(visible, carried) if self.draw.random() < 0.5 else self.some(visible)

        def body(*forwarded):
            visible = self.inner([*scope, *forwarded], depth)
            if self.crossed or self.draw.random() < 0.4:
                return self.like(visible, initial)
            return forwarded

        return self.builder.while_(initial, condition, body)
