"""The ops that scaled_dot_product_attention becomes once PyTorch has picked one of its kernels."""

from __future__ import annotations

from typing import Any

from ....ir.builder import Value
from ....ir.errors import UnsupportedError
from .rule import RULES, Call, rule


@rule("_scaled_dot_product_flash_attention_for_cpu")
def _attend(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:
    attend = RULES["scaled_dot_product_attention"]
    return [attend(call, query, key, value, attn_mask, dropout_p, is_causal, scale)]


@rule("_scaled_dot_product_flash_attention")
def _flash(call: Call, query: Value, key: Value, value: Value, *flags: Any, **scale: Any) -> Any:
    if any(flags[1:2]) and query.shape[-2] != key.shape[-2]:
        raise UnsupportedError("a causal mask that is aligned at the last key is not supported")
    return _attend(call, query, key, value, *flags[:2], **scale)


@rule("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def _biased(call: Call, query: Value, key: Value, value: Value, *rest: Any, **scale: Any) -> Any:
    bias, _, *flags = rest
    return _attend(call, query, key, value, *flags[:2], attn_mask=bias, **scale)
