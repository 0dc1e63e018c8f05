# {"check": "ascend", "arch": "910B1", "seed": 1030532, "data": "normal", "sizes": {}}
version: 1
name: random_1030532
inputs:
  x0: i32[2, 6]
  x1: bool[1]
  x4: f32[2, 3]
  x5: i8[2, 3, 1]
  add: i64[2, 3]
  mul: bool[2, 1]
nodes:
  - {name: take, op: take, args: [x1, x0]}
  - {name: where, op: where, args: [mul, mul, take]}
  - {name: bitwise_not, op: bitwise_not, args: [where]}
  - {name: slice, op: slice, args: [bitwise_not], axis: -1, step: 2}
  - {name: stack, op: stack, args: [slice, add, x4], axis: 2}
  - {name: gather_1, op: gather, args: [stack, x5], axis: -1}
outputs: [gather_1]
