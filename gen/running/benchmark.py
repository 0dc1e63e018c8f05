"""Times a graph's kernels on this machine's GPU, once their results have been checked."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...ir.errors import CheckError
from ...ir.graph import Graph
from .. import api
from ..fusion.profit import FusionOptions
from ..schedule.nest import TYPICAL_SIZE
from ..tuning.file import TuningSource
from .accuracy import judge
from .arrays import to_tensor
from .samples import choose_sizes, random_inputs
from .verification import run_on_device


@dataclass(frozen=True)
class Measurement:
    device: str
    sizes: Mapping[str, int]
    bytes: int
    device_us: float
    wall_us: float


def measure(
    graph: Graph,
    target: str,
    arch: str | None,
    sizes: Mapping[str, int],
    fusion: FusionOptions,
    tuning: TuningSource | None,
) -> Measurement:
    bound = choose_sizes(graph, sizes, TYPICAL_SIZE)
    function = api.compile(graph, target, arch, fusion=fusion, tuning=tuning)

    import torch

    from .timing import device_time_us, wall_time_us

    inputs = random_inputs(graph, bound)
    outputs = run_on_device(function, inputs)
    for verdict in judge(graph, inputs, outputs):
        if not verdict.is_right:
            raise CheckError(f"the output {verdict.output!r} is wrong, so it was not timed")
    tensors = [to_tensor(array).cuda() for array in inputs]
    return Measurement(
        device=torch.cuda.get_device_name(),
        sizes=bound,
        bytes=sum(array.nbytes for array in (*inputs, *outputs)),
        device_us=device_time_us(lambda: function(*tensors)),
        wall_us=wall_time_us(lambda: function(*tensors)),
    )
