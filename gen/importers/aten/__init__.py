"""The table from ATen ops to builder calls. Each module adds its rules."""

from . import attention, contractions, pointwise, reductions, sources, views  # noqa: F401
from .rule import RULES, Call

__all__ = ["DECOMPOSED", "RULES", "Call"]

# PyTorch's own decompositions turn these into ops that have rules.
_DECOMPOSED = """
_log_softmax_backward_data _native_batch_norm_legit _native_batch_norm_legit_no_training
_prelu_kernel _safe_softmax _softmax_backward_data addcdiv addcmul aminmax binary_cross_entropy
binary_cross_entropy_with_logits celu channel_shuffle count_nonzero cudnn_batch_norm deg2rad elu
elu_backward eye frac gelu_backward glu hardshrink hardsigmoid hardswish hardtanh hardtanh_backward
heaviside huber_loss isneginf isposinf leaky_relu_backward lerp linalg_cross linalg_vector_norm
log_sigmoid_forward logaddexp logit mish mse_loss nan_to_num nansum native_batch_norm
native_layer_norm_backward nll_loss2d_forward nll_loss_forward norm pixel_shuffle pixel_unshuffle
rad2deg repeat roll rot90 sgn sigmoid_backward silu_backward sinc smooth_l1_loss softshrink
tanh_backward threshold threshold_backward tril triu xlogy
_fused_rms_norm_backward native_dropout_backward nll_loss_backward select_backward slice_backward
"""
DECOMPOSED = _DECOMPOSED.split()
