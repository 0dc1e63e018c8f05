// Computes slice, slice_1, mul, mul_1, sub, mul_2, mul_3, add, concat, cast.
//   reads q: bf16[tokens, 32, 128]
//   reads cos: f32[tokens, 1, 64]
//   reads sin: f32[tokens, 1, 64]
//   writes rotated: bf16[tokens, 32, 128]
func.func @rope_kernel(
    %q: memref<?x32x128xbf16>,
    %cos: memref<?x1x64xf32>,
    %sin: memref<?x1x64xf32>,
    %rotated: memref<?x32x128xbf16>,
    %tokens: index
) attributes {OperatorType = "Reshape"} {
  affine.for %i.tile = 0 to %tokens step 2 {
    // cast
    affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 2, s0)>(%i.tile)[%tokens] {
      affine.for %j = 0 to 32 {
        affine.for %k = 0 to 64 {
          %q_1 = affine.load %q[%i, %j, %k] : memref<?x32x128xbf16>
          %cos_1 = affine.load %cos[%i, 0, %k] : memref<?x1x64xf32>
          %q_2 = affine.load %q[%i, %j, %k + 64] : memref<?x32x128xbf16>
          %sin_1 = affine.load %sin[%i, 0, %k] : memref<?x1x64xf32>

          // slice
          %q_f32 = arith.extf %q_1 : bf16 to f32

          // mul
          %mul = arith.mulf %q_f32, %cos_1 : f32

          // slice_1
          %q_f32_1 = arith.extf %q_2 : bf16 to f32

          // mul_1
          %mul_1 = arith.mulf %q_f32_1, %sin_1 : f32

          // sub
          %sub = arith.subf %mul, %mul_1 : f32

          // cast
          %cast = arith.truncf %sub : f32 to bf16

          // mul_2
          %mul_2 = arith.mulf %q_f32_1, %cos_1 : f32

          // mul_3
          %mul_3 = arith.mulf %q_f32, %sin_1 : f32

          // add
          %add = arith.addf %mul_2, %mul_3 : f32

          // cast
          %cast_1 = arith.truncf %add : f32 to bf16
          affine.store %cast, %rotated[%i, %j, %k] : memref<?x32x128xbf16>
          affine.store %cast_1, %rotated[%i, %j, %k + 64] : memref<?x32x128xbf16>
        }
      }
    }
  }
  return
}
