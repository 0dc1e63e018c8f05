# {"check": "nvidia", "arch": "sm_90", "seed": 3870, "data": "dense", "sizes": {}}
version: 1
name: random_3870
inputs:
  x2: f32[1, 1, 2]
  max: f32[1, 1, 0]
nodes:
  - {name: einsum, op: einsum, args: [max, x2], equation: "abc,baz->"}
outputs: [einsum]
