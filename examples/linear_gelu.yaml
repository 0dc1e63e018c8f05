# A product, with its bias and activation applied before the result is stored.
name: linear_gelu
inputs:
  x: f16[tokens, 512]
  w: f16[1024, 512]
  bias: f16[1024]
nodes:
  - {name: h, op: linear, args: [x, w, bias]}
  - {name: y, op: gelu, args: [h], approximate: tanh}
outputs: [y]
