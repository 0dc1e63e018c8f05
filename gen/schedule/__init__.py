"""From a fused area of the graph to tiled kernels, the same way for every target."""
