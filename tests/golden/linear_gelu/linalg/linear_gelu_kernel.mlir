// Computes h, y.
//   reads x: f16[tokens, 512]
//   reads w: f16[1024, 512]
//   reads bias: f16[1024]
//   writes y: f16[tokens, 1024]
func.func @linear_gelu_kernel(
    %x: memref<?x512xf16>,
    %w: memref<1024x512xf16>,
    %bias: memref<1024xf16>,
    %y: memref<?x1024xf16>,
    %tokens: index
) attributes {OperatorType = "Reduction"} {
  %c0_f64 = arith.constant 0.0 : f64
  %c0.07135_f32 = arith.constant 0.071354814 : f32
  %c1.596_f32 = arith.constant 1.5957692 : f32
  %c1_f32 = arith.constant 1.0 : f32
  %h_einsum_1.buffer = memref.alloc(%tokens) : memref<?x1024xf64>

  // h: sum over k
  linalg.fill ins(%c0_f64 : f64) outs(%h_einsum_1.buffer : memref<?x1024xf64>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k) -> (i, k)>,
        affine_map<(i, j, k) -> (j, k)>,
        affine_map<(i, j, k) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : memref<?x512xf16>, memref<1024x512xf16>)
      outs(%h_einsum_1.buffer : memref<?x1024xf64>) {
  ^bb0(%x_1: f16, %w_1: f16, %h_einsum_1.so_far: f64):
    %h_einsum_f32 = arith.extf %x_1 : f16 to f32
    %h_einsum_f32_1 = arith.extf %w_1 : f16 to f32
    %h_einsum = arith.mulf %h_einsum_f32, %h_einsum_f32_1 : f32
    %h_einsum.f64 = arith.extf %h_einsum : f32 to f64
    %h_einsum_1 = arith.addf %h_einsum.f64, %h_einsum_1.so_far {reduction_axes = [2 : index], reduction_type = "x"} : f64
    linalg.yield %h_einsum_1 : f64
  }

  // y
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (j)>,
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel"]}
      ins(%bias, %h_einsum_1.buffer : memref<1024xf16>, memref<?x1024xf64>)
      outs(%y : memref<?x1024xf16>) {
  ^bb0(%bias_1: f16, %h_einsum_1: f64, %y.out: f16):
    // h
    %bias_f32 = arith.extf %bias_1 : f16 to f32
    %h_einsum_1.f32 = arith.truncf %h_einsum_1 : f64 to f32
    %h_add = arith.addf %h_einsum_1.f32, %bias_f32 : f32
    %h_f16 = arith.truncf %h_add : f32 to f16
    %h_f32 = arith.extf %h_f16 : f16 to f32

    // y
    %y_mul = arith.mulf %h_f32, %h_f32 : f32
    %y_fma = math.fma %y_mul, %c0.07135_f32, %c1.596_f32 : f32
    %y_mul_1 = arith.mulf %h_f32, %y_fma : f32
    %y_neg = arith.negf %y_mul_1 : f32
    %y_exp = math.exp %y_neg : f32
    %y_add = arith.addf %c1_f32, %y_exp : f32
    %y_div = arith.divf %c1_f32, %y_add : f32
    %y_mul_2 = arith.mulf %h_f32, %y_div : f32
    %y_f16 = arith.truncf %y_mul_2 : f32 to f16
    linalg.yield %y_f16 : f16
  }
  memref.dealloc %h_einsum_1.buffer : memref<?x1024xf64>
  return
}
