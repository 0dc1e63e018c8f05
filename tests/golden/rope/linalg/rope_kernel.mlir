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
  // cast
  %q.slice = memref.subview %q[0, 0, 0] [%tokens, 32, 64] [1, 1, 1]
      : memref<?x32x128xbf16> to memref<?x32x64xbf16, strided<[4096, 128, 1]>>
  %q.slice_1 = memref.subview %q[0, 0, 64] [%tokens, 32, 64] [1, 1, 1]
      : memref<?x32x128xbf16> to memref<?x32x64xbf16, strided<[4096, 128, 1], offset: 64>>
  %rotated.slice = memref.subview %rotated[0, 0, 0] [%tokens, 32, 64] [1, 1, 1]
      : memref<?x32x128xbf16> to memref<?x32x64xbf16, strided<[4096, 128, 1]>>
  %rotated.slice_1 = memref.subview %rotated[0, 0, 64] [%tokens, 32, 64] [1, 1, 1]
      : memref<?x32x128xbf16> to memref<?x32x64xbf16, strided<[4096, 128, 1], offset: 64>>
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k) -> (i, j, k)>,
        affine_map<(i, j, k) -> (i, 0, k)>,
        affine_map<(i, j, k) -> (i, j, k)>,
        affine_map<(i, j, k) -> (i, 0, k)>,
        affine_map<(i, j, k) -> (i, j, k)>,
        affine_map<(i, j, k) -> (i, j, k)>
      ],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%q.slice, %cos, %q.slice_1, %sin : memref<?x32x64xbf16, strided<[4096, 128, 1]>>, memref<?x1x64xf32>, memref<?x32x64xbf16, strided<[4096, 128, 1], offset: 64>>, memref<?x1x64xf32>)
      outs(%rotated.slice, %rotated.slice_1 : memref<?x32x64xbf16, strided<[4096, 128, 1]>>, memref<?x32x64xbf16, strided<[4096, 128, 1], offset: 64>>) {
  ^bb0(%q_1: bf16, %cos_1: f32, %q_2: bf16, %sin_1: f32, %rotated.out: bf16, %rotated.out1: bf16):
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
    linalg.yield %cast, %cast_1 : bf16, bf16
  }
  return
}
