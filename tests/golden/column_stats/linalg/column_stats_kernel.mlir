// Computes wide, mean, variance.
//   reads x: f16[rows, 256]
//   writes mean: f32[256]
//   writes variance: f32[256]
func.func @column_stats_kernel(
    %x: memref<?x256xf16>,
    %mean: memref<256xf32>,
    %variance: memref<256xf32>,
    %rows: index
) attributes {OperatorType = "Reduction"} {
  %c0_f64 = arith.constant 0.0 : f64
  %c0_f32 = arith.constant 0.0 : f32
  %mean_sum.buffer = memref.alloc() : memref<256xf64>
  %mean_1.buffer = memref.alloc() : memref<256xf32>
  %variance_sum_1.buffer = memref.alloc() : memref<256xf64>

  // mean: sum over i
  linalg.fill ins(%c0_f64 : f64) outs(%mean_sum.buffer : memref<256xf64>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (j)>
      ],
      iterator_types = ["reduction", "parallel"]}
      ins(%x : memref<?x256xf16>)
      outs(%mean_sum.buffer : memref<256xf64>) {
  ^bb0(%x_1: f16, %mean_sum.so_far: f64):
    // wide
    %x_f32 = arith.extf %x_1 : f16 to f32

    // mean
    %x_f32.f64 = arith.extf %x_f32 : f32 to f64
    %mean_sum = arith.addf %x_f32.f64, %mean_sum.so_far {reduction_axes = [0 : index], reduction_type = "y"} : f64
    linalg.yield %mean_sum : f64
  }

  // mean
  linalg.generic {
      indexing_maps = [
        affine_map<(j) -> (j)>,
        affine_map<(j) -> (j)>,
        affine_map<(j) -> (j)>
      ],
      iterator_types = ["parallel"]}
      ins(%mean_sum.buffer : memref<256xf64>)
      outs(%mean_1.buffer, %mean : memref<256xf32>, memref<256xf32>) {
  ^bb0(%mean_sum: f64, %mean_1.out: f32, %mean.out: f32):
    %mean_size = arith.index_cast %rows : index to i64
    %mean_cast = arith.sitofp %mean_size : i64 to f32
    %mean_sum.f32 = arith.truncf %mean_sum : f64 to f32
    %mean_1 = arith.divf %mean_sum.f32, %mean_cast : f32
    linalg.yield %mean_1, %mean_1 : f32, f32
  }

  // variance: sum over i
  linalg.fill ins(%c0_f64 : f64) outs(%variance_sum_1.buffer : memref<256xf64>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (j)>,
        affine_map<(i, j) -> (j)>
      ],
      iterator_types = ["reduction", "parallel"]}
      ins(%x, %mean_1.buffer : memref<?x256xf16>, memref<256xf32>)
      outs(%variance_sum_1.buffer : memref<256xf64>) {
  ^bb0(%x_1: f16, %mean_1: f32, %variance_sum_1.so_far: f64):
    // wide
    %x_f32 = arith.extf %x_1 : f16 to f32

    // variance
    %variance_sub = arith.subf %x_f32, %mean_1 : f32
    %variance_mul = arith.mulf %variance_sub, %variance_sub : f32
    %variance_mul.f64 = arith.extf %variance_mul : f32 to f64
    %variance_sum_1 = arith.addf %variance_mul.f64, %variance_sum_1.so_far {reduction_axes = [0 : index], reduction_type = "y"} : f64
    linalg.yield %variance_sum_1 : f64
  }

  // variance
  linalg.generic {
      indexing_maps = [
        affine_map<(j) -> (j)>,
        affine_map<(j) -> (j)>
      ],
      iterator_types = ["parallel"]}
      ins(%variance_sum_1.buffer : memref<256xf64>)
      outs(%variance : memref<256xf32>) {
  ^bb0(%variance_sum_1: f64, %variance.out: f32):
    // mean
    %mean_size = arith.index_cast %rows : index to i64
    %mean_cast = arith.sitofp %mean_size : i64 to f32

    // variance
    %variance_sub_1 = arith.subf %mean_cast, %c0_f32 : f32
    %variance_maximum = arith.maximumf %variance_sub_1, %c0_f32 : f32
    %variance_sum_1.f32 = arith.truncf %variance_sum_1 : f64 to f32
    %variance_1 = arith.divf %variance_sum_1.f32, %variance_maximum : f32
    linalg.yield %variance_1 : f32
  }
  memref.dealloc %mean_sum.buffer : memref<256xf64>
  memref.dealloc %mean_1.buffer : memref<256xf32>
  memref.dealloc %variance_sum_1.buffer : memref<256xf64>
  return
}
