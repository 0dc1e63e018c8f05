"""Turn a typed tensor op graph into fused, readable kernel source."""
