"""Lowers sections with products: tensor cores, shared memory, and the pipelines that feed them."""
