# Batch-norm statistics. Blocks share the rows, and a second kernel combines their results.
name: column_stats
inputs:
  x: f16[rows, 256]
nodes:
  - {name: wide, op: cast, args: [x], dtype: f32}
  - {name: mean, op: mean, args: [wide], axis: 0}
  - {name: variance, op: var, args: [wide], axis: 0}
outputs: [mean, variance]
