# {"check": "ascend", "arch": "910B1", "seed": 0, "data": "ties", "sizes": {}}
version: 1
name: signs_of_zeros
inputs:
  x: f32[200]
  y: f32[200]
nodes:
  - {name: tanh, op: tanh, args: [x]}
  - {name: reciprocal, op: reciprocal, args: [tanh]}
  - {name: sin, op: sin, args: [x]}
  - {name: reciprocal_1, op: reciprocal, args: [sin]}
  - {name: erf, op: erf, args: [x]}
  - {name: reciprocal_2, op: reciprocal, args: [erf]}
  - {name: expm1, op: expm1, args: [x]}
  - {name: reciprocal_3, op: reciprocal, args: [expm1]}
  - {name: log1p, op: log1p, args: [x]}
  - {name: reciprocal_4, op: reciprocal, args: [log1p]}
  - {name: floor_divide, op: floor_divide, args: [x, y]}
  - {name: reciprocal_5, op: reciprocal, args: [floor_divide]}
  - {name: remainder, op: remainder, args: [x, y]}
  - {name: reciprocal_6, op: reciprocal, args: [remainder]}
outputs: [reciprocal, reciprocal_1, reciprocal_2, reciprocal_3, reciprocal_4, reciprocal_5, reciprocal_6]
