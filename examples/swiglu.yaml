# The gate of a Llama MLP, whose two projections arrive side by side.
name: swiglu
inputs:
  x: bf16[tokens, 2 * 14336]
nodes:
  - {name: gate, op: slice, args: [x], axis: -1, stop: 14336}
  - {name: up, op: slice, args: [x], axis: -1, start: 14336}
  - {name: activated, op: silu, args: [gate]}
  - {name: y, op: mul, args: [activated, up]}
outputs: [y]
