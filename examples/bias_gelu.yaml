# What follows the first projection of a GPT-2 MLP.
name: bias_gelu
inputs:
  x: f16[tokens, 3072]
  bias: f16[3072]
nodes:
  - {name: biased, op: add, args: [x, bias]}
  - {name: y, op: gelu, args: [biased], approximate: tanh}
outputs: [y]
