// Computes gate, up, activated, y.
//   reads x: bf16[tokens, 28672]
//   writes y: bf16[tokens, 14336]
func.func @swiglu_kernel(
    %x: memref<?x28672xbf16>,
    %y: memref<?x14336xbf16>,
    %tokens: index
) attributes {OperatorType = "Reshape"} {
  %c1_f32 = arith.constant 1.0 : f32

  // y
  %x.slice = memref.subview %x[0, 0] [%tokens, 14336] [1, 1]
      : memref<?x28672xbf16> to memref<?x14336xbf16, strided<[28672, 1]>>
  %x.slice_1 = memref.subview %x[0, 14336] [%tokens, 14336] [1, 1]
      : memref<?x28672xbf16> to memref<?x14336xbf16, strided<[28672, 1], offset: 14336>>
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel"]}
      ins(%x.slice, %x.slice_1 : memref<?x14336xbf16, strided<[28672, 1]>>, memref<?x14336xbf16, strided<[28672, 1], offset: 14336>>)
      outs(%y : memref<?x14336xbf16>) {
  ^bb0(%x_1: bf16, %x_2: bf16, %y.out: bf16):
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
    linalg.yield %y_bf16 : bf16
  }
  return
}
