"""Seeded programs of every kind of statement, with loops and branches on run-time sizes."""

import random

from codegen.gen.targets.ascend.handwritten import Element, ProgramBuilder, Repeats, Route, Runs
from codegen.ir.expr import Expr

LENGTH = 256
MEMORY = 4096


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.code = code = ProgramBuilder(f"random_{seed}")
        self.source = code.global_tensor("source", Element.FLOAT)
        self.memory = code.global_tensor("memory", Element.FLOAT)
        self.sizes = [code.size("m"), code.size("n")]
        self.queues = [
            code.queue(f"{route.name}_queue", route, 4 * LENGTH, self.random.choice([1, 2, 2]))
            for route in (Route.IN, Route.IN, Route.OUT, Route.THROUGH)
        ]
        self.held = []
        self.trips = []
        self.tensors = [code.buffer(name, Element.FLOAT, LENGTH) for name in "abc"]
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

    def block(self, depth):
        for _ in range(self.random.randint(1, 6 - depth)):
            kinds = ["load", "store", "vector", "vector", "strided", "counting", "scalar"]
            kinds += ["loop", "branch", "queued", "queued"] * (depth < 3)
            getattr(self, self.random.choice(kinds))(depth)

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


def random_program(seed):
    writer = _Writer(seed)
    writer.block(0)
    return writer.code.finish()
