// Computes h, y.
//   reads x: bf16[tokens, 4096]
//   reads residual: bf16[tokens, 4096]
//   reads w: bf16[4096]
//   writes h: bf16[tokens, 4096]
//   writes y: bf16[tokens, 4096]
func.func @add_rmsnorm_kernel(
    %x: memref<?x4096xbf16>,
    %residual: memref<?x4096xbf16>,
    %w: memref<4096xbf16>,
    %h: memref<?x4096xbf16>,
    %y: memref<?x4096xbf16>,
    %tokens: index
) attributes {OperatorType = "Reduction"} {
  %c0_f64 = arith.constant 0.0 : f64
  %c0.0002441_f32 = arith.constant 0.00024414062 : f32
  %c1e-06_f32 = arith.constant 1.0e-06 : f32
  %y_sum.buffer = memref.alloc(%tokens) : memref<?xf64>
  %y_rsqrt.buffer = memref.alloc(%tokens) : memref<?xf32>

  // h
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %residual : memref<?x4096xbf16>, memref<?x4096xbf16>)
      outs(%h : memref<?x4096xbf16>) {
  ^bb0(%x_1: bf16, %residual_1: bf16, %h.out: bf16):
    %x_f32 = arith.extf %x_1 : bf16 to f32
    %residual_f32 = arith.extf %residual_1 : bf16 to f32
    %h_1 = arith.addf %x_f32, %residual_f32 : f32
    %h_bf16 = arith.truncf %h_1 : f32 to bf16
    linalg.yield %h_bf16 : bf16
  }

  // y: sum over j
  linalg.fill ins(%c0_f64 : f64) outs(%y_sum.buffer : memref<?xf64>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i)>
      ],
      iterator_types = ["parallel", "reduction"]}
      ins(%x, %residual : memref<?x4096xbf16>, memref<?x4096xbf16>)
      outs(%y_sum.buffer : memref<?xf64>) {
  ^bb0(%x_1: bf16, %residual_1: bf16, %y_sum.so_far: f64):
    // h
    %x_f32 = arith.extf %x_1 : bf16 to f32
    %residual_f32 = arith.extf %residual_1 : bf16 to f32
    %h_1 = arith.addf %x_f32, %residual_f32 : f32
    %h_bf16 = arith.truncf %h_1 : f32 to bf16
    %h_f32 = arith.extf %h_bf16 : bf16 to f32

    // y
    %y_mul = arith.mulf %h_f32, %h_f32 : f32
    %y_mul.f64 = arith.extf %y_mul : f32 to f64
    %y_sum = arith.addf %y_mul.f64, %y_sum.so_far {reduction_axes = [1 : index], reduction_type = "x"} : f64
    linalg.yield %y_sum : f64
  }

  // y
  linalg.generic {
      indexing_maps = [
        affine_map<(i) -> (i)>,
        affine_map<(i) -> (i)>
      ],
      iterator_types = ["parallel"]}
      ins(%y_sum.buffer : memref<?xf64>)
      outs(%y_rsqrt.buffer : memref<?xf32>) {
  ^bb0(%y_sum: f64, %y_rsqrt.out: f32):
    %y_sum.f32 = arith.truncf %y_sum : f64 to f32
    %y_mul_1 = arith.mulf %y_sum.f32, %c0.0002441_f32 : f32
    %y_add = arith.addf %y_mul_1, %c1e-06_f32 : f32
    %y_rsqrt = math.rsqrt %y_add : f32
    linalg.yield %y_rsqrt : f32
  }

  // y
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i)>,
        affine_map<(i, j) -> (j)>,
        affine_map<(i, j) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %residual, %y_rsqrt.buffer, %w : memref<?x4096xbf16>, memref<?x4096xbf16>, memref<?xf32>, memref<4096xbf16>)
      outs(%y : memref<?x4096xbf16>) {
  ^bb0(%x_1: bf16, %residual_1: bf16, %y_rsqrt: f32, %w_1: bf16, %y.out: bf16):
    // h
    %x_f32 = arith.extf %x_1 : bf16 to f32
    %residual_f32 = arith.extf %residual_1 : bf16 to f32
    %h_1 = arith.addf %x_f32, %residual_f32 : f32
    %h_bf16 = arith.truncf %h_1 : f32 to bf16
    %h_f32 = arith.extf %h_bf16 : bf16 to f32

    // y
    %y_mul_2 = arith.mulf %h_f32, %y_rsqrt : f32
    %w_f32 = arith.extf %w_1 : bf16 to f32
    %y_mul_3 = arith.mulf %y_mul_2, %w_f32 : f32
    %y_bf16 = arith.truncf %y_mul_3 : f32 to bf16
    linalg.yield %y_bf16 : bf16
  }
  memref.dealloc %y_sum.buffer : memref<?xf64>
  memref.dealloc %y_rsqrt.buffer : memref<?xf32>
  return
}
