"""The `torch.compile` backend: AOTAutograd makes graphs of ATen ops, and `compiler` takes each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from ..garbage import without_full_collections
from ..targets.triton.toolchain import start_compiler
from .attention import densify_masks
from .compiler import compile_graph
from .decompositions import backend_decompositions
from .options import read_options


@without_full_collections()
def torch_backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `backend="codegen"` names."""
    if any(getattr(example, "is_cuda", False) for example in example_inputs):
        start_compiler()
    compiler = partial(compile_graph, read_options(mode, options or {}))
    backend = aot_autograd(
        inference_compiler=partial(compiler, "inference"),
        fw_compiler=partial(compiler, "forward"),
        bw_compiler=partial(compiler, "backward"),
        decompositions=backend_decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    densify_masks(module)
    return backend(module, example_inputs)
