# {"check": "gpu", "arch": "native", "seed": 100156, "data": "normal", "sizes": {"n": 64}}
version: 1
name: e5m2_pairs_on_a_gpu
inputs:
  x0: f8e5m2[n, 2, 5]
  x1: bool[1, 5, 2]
  x2: bf16[1, 7]
nodes:
  - {name: reshape, op: reshape, args: [x0], shape: [n, 5, 2]}
  - {name: relu, op: relu, args: [reshape]}
  - {name: flags, op: greater_equal, args: [relu, x1]}
  - {name: sum, op: sum, args: [flags], keepdims: true}
  - {name: matmul, op: matmul, args: [sum, x2]}
outputs: [matmul, flags]
