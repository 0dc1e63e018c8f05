"""One back end for NVIDIA and AMD GPUs, which writes finished Triton-GPU MLIR (TTGIR)."""
