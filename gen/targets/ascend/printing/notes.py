"""What `codegen explain` says of a kernel's memory and syncs."""

from collections import Counter

from ..program.statements import Barrier, Enqueue, For, KernelProgram, WaitFlag, walk
from .kernel import memory_shares


def notes(program: KernelProgram) -> tuple[str, ...]:
    """Syncs are counted as written, not as run."""
    statements = [statement for part in program.parts for statement in walk(part.body)]
    looped = {id(s) for loop in statements if isinstance(loop, For) for s in walk(loop.body)}
    counts: dict[str, Counter[str]] = {"before and after loops": Counter(), "in loops": Counter()}
    for statement in statements:
        match statement:
            case Barrier(pipe):
                kind = f"PipeBarrier<PIPE_{pipe}>"
            case WaitFlag(flag):
                kind = f"flag {flag.setter}_{flag.waiter}"
            case Enqueue(_, queue):
                kind = f"EnQue/DeQue {queue.route.producer}_{queue.route.consumer}"
            case _:
                continue
        counts["in loops" if id(statement) in looped else "before and after loops"][kind] += 1
    queues = (
        f"{queue.name} ({queue.slots} x {queue.nbytes} bytes)"
        for part in program.parts
        for queue in part.queues
    )
    return (
        f"runs on the {program.core.name.lower()} cores",
        *(f"uses {share}" for share in memory_shares(program)),
        f"queues: {', '.join(queues) or 'none'}",
        *(
            f"syncs {where}: {', '.join(f'{count} {kind}' for kind, count in kinds.items())}"
            for where, kinds in counts.items()
            if kinds
        ),
    )
