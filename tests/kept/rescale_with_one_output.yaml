# {"check": "nvidia", "arch": "sm_90", "seed": 0, "data": "normal", "sizes": {}}
version: 1
name: rescale_with_one_output
inputs:
  scores: f32[1, 520]
  v: bf16[520, 1]
nodes:
  - {name: softmax, op: softmax, args: [scores]}
  - {name: cast, op: cast, args: [softmax], dtype: bf16}
  - {name: matmul, op: matmul, args: [cast, v], out_dtype: f32}
outputs: [matmul]
