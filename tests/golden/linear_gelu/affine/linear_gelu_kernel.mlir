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
  %h_einsum_1.buffer = memref.alloc() : memref<32xf64>
  affine.for %i = 0 to %tokens {
    affine.for %j.tile = 0 to 1024 step 32 {
      // h: sum over k
      affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 32)>(%j.tile) {
        affine.store %c0_f64, %h_einsum_1.buffer[%j - %j.tile] : memref<32xf64>
      }
      affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 32)>(%j.tile) {
        %h_einsum_1.before_k = affine.load %h_einsum_1.buffer[%j - %j.tile] : memref<32xf64>
        %h_einsum_1.after_k = affine.for %k = 0 to 512 iter_args(%h_einsum_1.so_far = %h_einsum_1.before_k) -> (f64) {
          %x_1 = affine.load %x[%i, %k] : memref<?x512xf16>
          %w_1 = affine.load %w[%j, %k] : memref<1024x512xf16>
          %h_einsum_f32 = arith.extf %x_1 : f16 to f32
          %h_einsum_f32_1 = arith.extf %w_1 : f16 to f32
          %h_einsum = arith.mulf %h_einsum_f32, %h_einsum_f32_1 : f32
          %h_einsum.f64 = arith.extf %h_einsum : f32 to f64
          %h_einsum_1 = arith.addf %h_einsum.f64, %h_einsum_1.so_far {reduction_axes = [3 : index], reduction_type = "x"} : f64
          affine.yield %h_einsum_1 : f64
        } {reduction}
        affine.store %h_einsum_1.after_k, %h_einsum_1.buffer[%j - %j.tile] : memref<32xf64>
      }

      // y
      affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 32)>(%j.tile) {
        %bias_1 = affine.load %bias[%j] : memref<1024xf16>
        %h_einsum_1 = affine.load %h_einsum_1.buffer[%j - %j.tile] : memref<32xf64>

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
        affine.store %y_f16, %y[%i, %j] : memref<?x1024xf16>
      }
    }
  }
  memref.dealloc %h_einsum_1.buffer : memref<32xf64>
  return
}
