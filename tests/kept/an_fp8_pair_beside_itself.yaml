# {"check": "gpu", "arch": "native", "seed": 230182, "data": "dense", "sizes": {}}
version: 1
name: an_fp8_pair_beside_itself
inputs:
  x21: f16[96]
nodes:
  - {name: less, op: less, args: [x21, x21]}
  - {name: cast, op: cast, args: [less], dtype: f8e4m3}
  - {name: floor, op: floor, args: [cast]}
outputs: [floor]
