# {"check": "nvidia", "arch": "sm_90", "seed": 0, "data": "ties", "sizes": {}}
version: 1
name: integer_division_by_zero
inputs:
  a: i32[64]
  b: i32[64]
nodes:
  - {name: lowest, op: minimum, args: [a, -2147483648]}
  - {name: quotient, op: floor_divide, args: [a, b]}
  - {name: rest, op: remainder, args: [a, b]}
  - {name: wrapped, op: trunc_divide, args: [lowest, b]}
outputs: [quotient, rest, wrapped]
