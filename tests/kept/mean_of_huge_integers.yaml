# {"check": "nvidia", "arch": "sm_90", "seed": 4556, "data": "special", "sizes": {}}
version: 1
name: random_4556
inputs:
  x0: i64[1, 1, 2]
nodes:
  - {name: mean, op: mean, args: [x0], axis: [2], keepdims: true}
outputs: [mean]
