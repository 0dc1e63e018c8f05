// Computes biased, y.
//   reads x: f16[tokens, 3072]
//   reads bias: f16[3072]
//   writes y: f16[tokens, 3072]
func.func @bias_gelu_kernel(
    %x: memref<?x3072xf16>,
    %bias: memref<3072xf16>,
    %y: memref<?x3072xf16>,
    %tokens: index
) attributes {OperatorType = "Broadcast"} {
  %c0.07135_f32 = arith.constant 0.071354814 : f32
  %c1.596_f32 = arith.constant 1.5957692 : f32
  %c1_f32 = arith.constant 1.0 : f32
  affine.for %i.tile = 0 to %tokens step 4 {
    affine.for %j.tile = 0 to 3072 step 1024 {
      // y
      affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%i.tile)[%tokens] {
        affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 1024)>(%j.tile) {
          %x_1 = affine.load %x[%i, %j] : memref<?x3072xf16>
          %bias_1 = affine.load %bias[%j] : memref<3072xf16>

          // biased
          %x_f32 = arith.extf %x_1 : f16 to f32
          %bias_f32 = arith.extf %bias_1 : f16 to f32
          %biased = arith.addf %x_f32, %bias_f32 : f32

          // y
          %y_mul = arith.mulf %biased, %biased : f32
          %y_fma = math.fma %y_mul, %c0.07135_f32, %c1.596_f32 : f32
          %y_mul_1 = arith.mulf %biased, %y_fma : f32
          %y_neg = arith.negf %y_mul_1 : f32
          %y_exp = math.exp %y_neg : f32
          %y_add = arith.addf %c1_f32, %y_exp : f32
          %y_div = arith.divf %c1_f32, %y_add : f32
          %y_mul_2 = arith.mulf %biased, %y_div : f32
          %y_f16 = arith.truncf %y_mul_2 : f32 to f16
          affine.store %y_f16, %y[%i, %j] : memref<?x3072xf16>
        }
      }
    }
  }
  return
}
