"""Plans under schedules that the cost model would not pick."""

import math
import random
from contextlib import suppress
from dataclasses import replace
from itertools import product

from codegen import UnsupportedError
from codegen.gen.fusion.profit import FusionOptions, fuse
from codegen.gen.pipeline import lower
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets.triton.matrix.cores import MMA
from codegen.gen.targets.triton.target import TritonTarget

# A graph with more multiplications than this would take too long in tiny tiles.
_FEW_PRODUCTS = 200_000


def small_machine(machine, generator):
    """So small that little graphs need loops, tails and splits."""
    tile = max(generator.choice([32, 64, 256]), machine.inner_tile_multiple)
    return replace(
        machine,
        cores=generator.choice([2, 8]),
        tile_elements=tile,
        max_tile_elements=tile * generator.choice([1, 4]),
        min_tile_elements=tile // 2,
        bytes_per_us=100.0,
        launch_us=0.0,
    )


def product_machine(machine, generator):
    unit = machine.matrix and replace(machine.matrix, cores=generator.choice([2, 8, 132]))
    # Dear launches make the cost model accept nearly every fusion that is legal.
    return replace(machine, matrix=unit, launch_us=generator.choice([5.0, 1000.0]))


def _multiplying(ways):
    return [way for way in ways if any(part.section.dots for part in way.phases[0])] or ways


def any_plan(graph, target, seed):
    """From legal schedules picked at random, on a small machine."""
    generator = random.Random(seed)
    scheduler = Scheduler(small_machine(target.machine, generator), target.fits, generator.choice)
    return lower(graph, target, scheduler=scheduler).plan


def any_product_plan(graph, target, seed):
    """From legal schedules picked at random, on the matrix unit wherever one can be."""
    generator = random.Random(seed)
    machine = product_machine(target.machine, generator)
    scheduler = Scheduler(machine, target.fits, lambda ways: generator.choice(_multiplying(ways)))
    return lower(graph, target, scheduler=scheduler).plan


def with_mma(target):
    """Lowers products as sm_80 does, for a later GPU that also has those instructions."""
    return TritonTarget(replace(target.architecture, matrix=MMA))


def plans(case, target, most):
    """The cost model's plan and up to `most` forced ones, and whether the scheduler has no more."""
    default, generator = lower(case.graph, target), random.Random(case.seed)
    is_large = case.products > _FEW_PRODUCTS
    alter = product_machine if is_large or generator.random() < 0.25 else small_machine
    scheduler = Scheduler(alter(target.machine, generator), target.fits)
    is_exhaustive, partition = not is_large or generator.random() < 0.3, default.partition

    def plan(pick):
        """Also how many ways there were at each choice."""
        counts = []

        def choose(ways):
            ways = _multiplying(ways) if is_large else ways
            counts.append(len(ways))
            return ways[pick(len(counts) - 1, len(ways))]

        chooser = replace(scheduler, choose=choose, exhaustive=is_exhaustive)
        return lower(case.graph, target, scheduler=chooser, partition=partition).plan, counts

    def at_random(_, ways):
        return generator.randrange(ways)

    first = None
    if len(partition.areas) == 1 or generator.random() < 0.7:
        with suppress(UnsupportedError):  # An area may be too much for the altered machine.
            first, counts = plan(at_random)
    if first is None:
        partition = fuse(default.primitives, scheduler, FusionOptions())
        first, counts = plan(at_random)
    if is_few := math.prod(counts) <= most:
        every = product(*map(range, counts)) if math.prod(counts) > 1 else ()
        others = (plan(lambda at, ways, picks=picks: picks[at] % ways) for picks in every)
    else:
        others = (plan(at_random) for _ in range(most - 1))
    ways = list(default.plan.each_way())  # Those for other sizes must be right at these too.
    found = [default.plan, *generator.sample(ways, len(ways) > 1)]
    for other in (first, *(other for other, _ in others)):
        found += [other] * all(other.kernels != seen.kernels for seen in found)
    return found, is_few and not is_large
