"""Keeps attention whole, where PyTorch would take it apart into f32 products."""

from __future__ import annotations

import torch
from torch import fx


def densify_masks(module: fx.GraphModule) -> None:
    """PyTorch's fused kernels decline a mask whose rows are not contiguous.

    Our kernels read through the copy that this asks for, so they never make it.
    """
    attend = torch.nn.functional.scaled_dot_product_attention
    for node in module.graph.find_nodes(op="call_function", target=attend):
        mask = node.args[3] if len(node.args) > 3 else node.kwargs.get("attn_mask")
        like = mask.meta.get("example_value") if isinstance(mask, fx.Node) else None
        if like is not None and like.dim() and str(like.stride(-1)) != "1":
            with module.graph.inserting_before(node):
                node.replace_input_with(mask, module.graph.call_method("contiguous", (mask,)))
    module.recompile()
