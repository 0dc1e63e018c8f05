"""The linalg and affine back ends: kernel sections as structured ops, and those as loop nests."""
