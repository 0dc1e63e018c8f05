# {"check": "nvidia", "arch": "sm_90", "seed": 3014, "data": "special", "sizes": {"n": 37}}
version: 1
name: random_3014
inputs:
  x3: f16[n]
  concat: f16[n + 17]
nodes:
  - {name: einsum, op: einsum, args: [concat, x3], equation: "a,z->"}
outputs: [einsum]
