# {"check": "amd", "arch": "gfx942", "seed": 20004, "data": "special", "sizes": {"n": 5}}
version: 1
name: random_20004
inputs:
  x0: f16[n]
  x1: f16[n]
  x2: f16[n]
nodes:
  - {name: broadcast_to, op: broadcast_to, args: [x0], shape: [3, n]}
  - {name: full, op: full, shape: [n], fill_value: -.inf, dtype: f16}
  - {name: add, op: add, args: [broadcast_to, full]}
  - {name: group_norm, op: group_norm, args: [add, x1], eps: 0.01, num_groups: 1}
  - {name: group_norm_1, op: group_norm, args: [group_norm, x2], eps: 0.01, num_groups: 1}
outputs: [group_norm_1, broadcast_to, group_norm]
