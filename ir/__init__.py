"""The data that passes work on: types, ops, graphs, kernels and layouts."""
