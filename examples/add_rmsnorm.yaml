# add_rmsnorm.yaml; JSON has the same structure
name: add_rmsnorm
inputs:
  x: bf16[tokens, 4096]          # a name is a size given at run time
  residual: bf16[tokens, 4096]
  w: bf16[4096]
nodes:                           # op and attribute names follow NumPy, then torch.nn.functional
  - {name: h, op: add, args: [x, residual]}
  - {name: y, op: rms_norm, args: [h, w], eps: 1.0e-6}
outputs: [y, h]
