"""Small graphs written as text, tangled random ones, and ways to look at their partitions."""

import random

from codegen import Builder, FusionOptions, Value
from codegen.gen.fusion.profit import fuse
from codegen.gen.passes.simplify import simplify
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target


def graph_of(program, outputs="y", **inputs):
    """`program` is assignments separated by `;`. Each names the last node that it makes."""
    builder = Builder()
    declared = inputs or {"x": "f32[8, 64]", "v": "f32[64]"}
    values = {name: builder.input(name, text) for name, text in declared.items()}
    for statement in program.split(";"):
        name, expression = map(str.strip, statement.split("=", 1))
        node = builder.nodes.pop(eval(expression, {"b": builder}, values).name)
        builder.nodes[name] = node.model_copy(update={"name": name, "source": name})
        values[name] = Value(builder, name, node.type)
    return builder.build(*map(values.__getitem__, outputs.split()))


def groups(partition):
    """The user's nodes in each area, as in `["a b", "c"]`."""
    return [" ".join(dict.fromkeys(n.source for n in area.nodes)) for area in partition.areas]


def rules_used(partition):
    return [decision.rule for decision in partition.decisions if not decision.refusal]


def refusals(partition):
    return [decision for decision in partition.decisions if decision.refusal]


def scheduler_of(target_name):
    target = find_target(target_name)
    return Scheduler(target.machine, target.fits)


def primitives_of(graph, target_name="nvidia"):
    return simplify(graph, find_target(target_name).machine.native_ops, {})


def fused(graph, options=None, target_name="nvidia"):
    primitives = primitives_of(graph, target_name)
    return fuse(primitives, scheduler_of(target_name), options or FusionOptions())


def tangled(seed, ops, side=16):
    """Square tensors whose ops read far back, so that many merges would close a cycle."""
    generator, builder = random.Random(seed), Builder(f"tangled_{seed}")
    values = [builder.input(name, f"f32[{side}, {side}]") for name in "xz"]
    steps = [
        lambda x, _: x.tanh(),
        lambda x, _: -x,
        lambda x, y: x + y,
        lambda x, y: x.maximum(y),
        lambda x, y: x * y.tanh(),
        lambda x, _: x.T,
        lambda x, y: y - x.max(generator.randrange(2), keepdims=True),
        lambda x, y: y + x.sum(1, keepdims=True) * (1 / side),
        lambda x, _: abs(x.reshape([-1])).reshape(x.shape),
        lambda x, y: y * x[:1].tanh(),
    ]
    while len(builder.nodes) < ops:
        x, y = generator.choice(values[-4:]), generator.choice(values)
        values.append(generator.choice(steps)(x, y))
    return builder.build(values[-1], *generator.sample(values[2:-1], 2)).pruned()
