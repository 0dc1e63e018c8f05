// Computes gate, up, activated, y.
//   reads x: bf16[tokens, 28672]
//   writes y: bf16[tokens, 14336]
func.func @swiglu_kernel(
    %x: memref<?x28672xbf16>,
    %y: memref<?x14336xbf16>,
    %tokens: index
) attributes {OperatorType = "Reshape"} {
  %c1_f32 = arith.constant 1.0 : f32
  affine.for %i.tile = 0 to %tokens step 2 {
    affine.for %j.tile = 0 to 14336 step 2048 {
      // y
      affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 2, s0)>(%i.tile)[%tokens] {
        affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 2048)>(%j.tile) {
          %x_1 = affine.load %x[%i, %j] : memref<?x28672xbf16>
          %x_2 = affine.load %x[%i, %j + 14336] : memref<?x28672xbf16>

          // gate
          %x_f32 = arith.extf %x_1 : bf16 to f32

          // activated
          %activated_neg = arith.negf %x_f32 : f32
          %activated_exp = math.exp %activated_neg : f32
          %activated_add = arith.addf %c1_f32, %activated_exp : f32
          %activated_div = arith.divf %c1_f32, %activated_add : f32
          %activated_mul = arith.mulf %x_f32, %activated_div : f32
          %activated_bf16 = arith.truncf %activated_mul : f32 to bf16
          %activated_f32 = arith.extf %activated_bf16 : bf16 to f32

          // up
          %x_f32_1 = arith.extf %x_2 : bf16 to f32

          // y
          %y_1 = arith.mulf %activated_f32, %x_f32_1 : f32
          %y_bf16 = arith.truncf %y_1 : f32 to bf16
          affine.store %y_bf16, %y[%i, %j] : memref<?x14336xbf16>
        }
      }
    }
  }
  return
}
