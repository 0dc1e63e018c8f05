"""Seeded programs of every kind of statement, with loops and branches on run-time sizes."""

import random

from codegen.gen.targets.ascend.handwritten import (
    Element,
    Fractals,
    Matrix,
    Memory,
    Product,
    ProgramBuilder,
    Repeats,
    Route,
    Runs,
    Squares,
)
from codegen.ir.expr import Expr

LENGTH = 256
MEMORY = 4096


class _Writer:
    """Subclasses name their `work`, and declare their queues and tensors."""

    work = ()

    def __init__(self, name, seed):
        self.random = random.Random(seed)
        self.code = code = ProgramBuilder(f"{name}_{seed}")
        self.source = code.global_tensor("source", Element.FLOAT)
        self.memory = code.global_tensor("memory", Element.FLOAT)
        self.sizes = [code.size("m"), code.size("n")]
        self.queues, self.tensors, self.held, self.trips = [], [], [], []

    def add_queues(self, routes, nbytes):
        for route in routes:
            slots = self.random.choice([1, 2, 2])
            self.queues.append(self.code.queue(f"{route.name}_queue", route, nbytes, slots))

    def block(self, depth):
        for _ in range(self.random.randint(1, 6 - depth)):
            kinds = list(self.work)
            kinds += ["loop", "branch", "queued", "queued"] * (depth < 3)
            getattr(self, self.random.choice(kinds))(depth)

    def loop(self, depth):
        with self.code.loop("i", self.random.choice([*self.sizes, 1, 3])) as trip:
            self.trips.append(trip)
            self.block(depth + 1)
            self.trips.pop()

    def branch(self, depth):
        with self.code.branch(self.random.choice(self.sizes + self.trips) - 1):
            self.block(depth + 1)
        if self.random.random() < 0.5:
            with self.code.otherwise():
                self.block(depth + 1)

    def queued(self, depth):
        queue = self.random.choice(self.queues)
        if self.held.count(queue) < queue.slots:
            self.held.append(queue)
            self.tensors.append(self.code.allocate("t", queue, Element.FLOAT))
            self.initialise(self.tensors[-1])
            self.block(depth + 1)
            self.code.free(self.tensors.pop())
            self.held.pop()


class _VectorWriter(_Writer):
    work = "load", "store", "vector", "vector", "strided", "counting", "scalar"

    def __init__(self, seed):
        super().__init__("vector", seed)
        self.add_queues((Route.IN, Route.IN, Route.OUT, Route.THROUGH), 4 * LENGTH)
        self.tensors = [self.code.buffer(name, Element.FLOAT, LENGTH) for name in "abc"]
        for tensor in self.tensors:
            self.initialise(tensor)

    def initialise(self, tensor):
        if self.random.random() < 0.5:
            self.code.load(tensor, self.source, LENGTH)
        else:
            self.code.call("Duplicate", tensor, 1.0, over=LENGTH)

    def offset(self):
        moving = self.trips and self.random.random() < 0.4
        return self.random.choice([0, 0, 32, 64]) + (
            self.random.choice(self.trips) * 32 if moving else 0
        )

    def view(self):
        return self.random.choice(self.tensors + self.tensors[3:])[self.offset()]

    def load(self, _):
        origin = self.random.choice([self.source, self.memory])[self.offset()]
        self.code.load(self.view(), origin, self.random.choice([5, 32, 64]))

    def store(self, _):
        runs = self.random.choice([7, 32, Runs(*map(Expr.of, (8, 2, 40)), 16)])
        self.code.store(self.memory[self.offset()], self.view(), runs)

    def vector(self, _):
        self.code.call("Max", self.view(), self.view(), self.view(), over=32)

    def counting(self, _):
        self.code.call("CreateVecIndex", self.view(), 0.0, over=32)

    def strided(self, _):
        self.code.call("Duplicate", self.view(), 2.0, over=Repeats(8, 2, (1,), (8,)))

    def scalar(self, _):
        value = self.code.get("value", self.view()) if self.random.random() < 0.7 else 3.0
        if isinstance(value, float) or self.random.random() < 0.5:
            self.code.set(self.view(), value)


class _CubeWriter(_Writer):
    """A tensor has room for a 64 by 64 matrix, so that products are both small and large."""

    work = "load", "feed", "feed", "multiply", "multiply", "store"

    def __init__(self, seed):
        super().__init__("cube", seed)
        self.add_queues((Route.A1, Route.A2, Route.B2, Route.CO1), 4 * MEMORY)
        for memory in (Memory.L1, Memory.L0A, Memory.L0B, Memory.L0C):
            self.tensors.append(self.code.buffer(memory.name, Element.FLOAT, MEMORY, memory))
            self.initialise(self.tensors[-1])

    def initialise(self, tensor):
        if tensor.tensor.memory is Memory.L1:
            self.code.load(tensor, self.source, Matrix(64, 64, 64, 64))
        elif tensor.tensor.memory is Memory.L0C:
            self.code.call("Mmad", tensor, *self.tensors[1:3], over=Product(64, 64, 8))
        else:
            self.code.call("Zero", tensor, over=Fractals(32))

    def view(self, *memories):
        tensors = self.tensors + self.tensors[4:]
        tensor = self.random.choice([t for t in tensors if t.tensor.memory in memories])
        trip = self.random.choice([0, *self.trips])
        return tensor[(self.random.choice([0, 0, 1]) + trip) * 256]

    def load(self, _):
        origin = self.random.choice([self.source, self.memory])
        self.code.load(self.view(Memory.L1), origin, Matrix(16, 12, 20, 16))

    def feed(self, _):
        over = self.random.choice([Fractals(2), Fractals(2, 3, 2), Squares(1, split=2)])
        self.code.call(
            "LoadData", self.view(Memory.L0A, Memory.L0B), self.view(Memory.L1), over=over
        )

    def multiply(self, _):
        over = Product(
            *self.random.choice([(16, 16), (48, 64)]), 8, done=self.random.choice([0, 8])
        )
        self.code.call("Mmad", *map(self.view, (Memory.L0C, Memory.L0A, Memory.L0B)), over=over)

    def store(self, _):
        target = self.memory[self.random.choice([0, 512])]
        self.code.store(target, self.view(Memory.L0C), Matrix(16, 16, 16, 16))


def random_program(seed, *, on_cube=False):
    writer = _CubeWriter(seed) if on_cube else _VectorWriter(seed)
    writer.block(0)
    return writer.code.finish()
