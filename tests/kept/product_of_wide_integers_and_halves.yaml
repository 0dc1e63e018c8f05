# {"check": "nvidia", "arch": "sm_90", "seed": 3782, "data": "dense", "sizes": {}}
version: 1
name: random_3782
inputs:
  x2: i32[18, 2]
  where: f16[18]
nodes:
  - {name: einsum, op: einsum, args: [where, x2], equation: "a,az->az"}
outputs: [einsum]
