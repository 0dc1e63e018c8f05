# {"check": "nvidia", "arch": "sm_90", "seed": 0, "data": "normal", "sizes": {}}
version: 1
name: far_tail_of_ndtr
inputs:
  x: f32[500]
nodes:
  - {name: wide, op: mul, args: [x, 3]}
  - {name: ndtr, op: ndtr, args: [wide]}
  - {name: y, op: reciprocal, args: [ndtr]}
outputs: [y]
