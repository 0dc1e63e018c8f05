# {"check": "linalg", "arch": null, "seed": 1070324, "data": "dense", "sizes": {}}
version: 1
name: random_1070324
inputs:
  flip: f16[3, 1, 2, 2, 1]
nodes:
  - {name: layer_norm, op: layer_norm, args: [flip], eps: 0.01, normalized_shape: [1]}
  - {name: div, op: div, args: [-0.5, layer_norm]}
outputs: [div]
