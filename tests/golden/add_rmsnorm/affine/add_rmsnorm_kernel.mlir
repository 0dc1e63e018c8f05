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
  affine.for %i = 0 to %tokens {
    // h
    affine.for %j = 0 to 4096 {
      %x_1 = affine.load %x[%i, %j] : memref<?x4096xbf16>
      %residual_1 = affine.load %residual[%i, %j] : memref<?x4096xbf16>
      %x_f32 = arith.extf %x_1 : bf16 to f32
      %residual_f32 = arith.extf %residual_1 : bf16 to f32
      %h_1 = arith.addf %x_f32, %residual_f32 : f32
      %h_bf16 = arith.truncf %h_1 : f32 to bf16
      affine.store %h_bf16, %h[%i, %j] : memref<?x4096xbf16>
    }

    // y: sum over j
    %y_sum.after_j = affine.for %j = 0 to 4096 iter_args(%y_sum.so_far = %c0_f64) -> (f64) {
      %x_1 = affine.load %x[%i, %j] : memref<?x4096xbf16>
      %residual_1 = affine.load %residual[%i, %j] : memref<?x4096xbf16>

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
      affine.yield %y_sum : f64
    } {reduction}

    // y
    %y_sum.f32 = arith.truncf %y_sum.after_j : f64 to f32
    %y_mul_1 = arith.mulf %y_sum.f32, %c0.0002441_f32 : f32
    %y_add = arith.addf %y_mul_1, %c1e-06_f32 : f32
    %y_rsqrt = math.rsqrt %y_add : f32

    // y
    affine.for %j = 0 to 4096 {
      %x_1 = affine.load %x[%i, %j] : memref<?x4096xbf16>
      %residual_1 = affine.load %residual[%i, %j] : memref<?x4096xbf16>
      %w_1 = affine.load %w[%j] : memref<4096xbf16>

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
      affine.store %y_bf16, %y[%i, %j] : memref<?x4096xbf16>
    }
  }
  return
}
