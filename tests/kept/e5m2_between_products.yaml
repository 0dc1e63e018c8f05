# {"check": "gpu", "arch": "native", "seed": 100209, "data": "normal", "sizes": {}}
version: 1
name: random_100209
inputs:
  x0: f8e5m2[257, 64]
  x1: f8e5m2[67, 64]
  x2: f8e5m2[64, 67]
nodes:
  - {name: linear, op: linear, args: [x0, x1]}
  - {name: mul, op: mul, args: [linear, 0.125]}
  - {name: gelu, op: gelu, args: [mul]}
  - {name: clip, op: clip, args: [gelu, -100, 100]}
  - {name: cast, op: cast, args: [clip], dtype: f8e5m2}
  - {name: linear_1, op: linear, args: [cast, x2]}
  - {name: slice_1, op: slice, args: [linear_1], axis: 1, step: 2}
outputs: [slice_1]
