# {"check": "nvidia", "arch": "sm_90", "seed": 420026, "data": "normal", "sizes": {}}
version: 1
name: one_product_with_two_choices_of_row
inputs:
  x2: f16[16, 16]
  x3: f16[1, 16, 16]
  cast_1: f16[2, 16, 16]
nodes:
  - {name: matmul_1, op: matmul, args: [cast_1, x2]}
  - {name: mul_1, op: mul, args: [matmul_1, x3]}
  - {name: mean, op: mean, args: [mul_1], axis: -1}
outputs: [mean]
