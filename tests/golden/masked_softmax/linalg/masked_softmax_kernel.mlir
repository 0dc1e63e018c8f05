// Computes scaled, masked, weights.
//   reads keep: bool[batch, 1, 1, 1000]
//   reads scores: bf16[batch, 16, queries, 1000]
//   writes weights: bf16[batch, 16, queries, 1000]
func.func @masked_softmax_kernel(
    %keep: memref<?x1x1x1000xi1>,
    %scores: memref<?x16x?x1000xbf16>,
    %weights: memref<?x16x?x1000xbf16>,
    %batch: index,
    %queries: index
) attributes {OperatorType = "Reduction"} {
  %c-inf_f32 = arith.constant 0xFF800000 : f32
  %c0.125_f32 = arith.constant 0.125 : f32
  %c0_f64 = arith.constant 0.0 : f64
  %c1_f32 = arith.constant 1.0 : f32
  %weights_max.buffer = memref.alloc(%batch, %queries) : memref<?x16x?xf32>
  %weights_sum.buffer = memref.alloc(%batch, %queries) : memref<?x16x?xf64>
  %weights_div.buffer = memref.alloc(%batch, %queries) : memref<?x16x?xf32>

  // weights: max over l
  linalg.fill ins(%c-inf_f32 : f32) outs(%weights_max.buffer : memref<?x16x?xf32>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k, l) -> (i, 0, 0, l)>,
        affine_map<(i, j, k, l) -> (i, j, k, l)>,
        affine_map<(i, j, k, l) -> (i, j, k)>
      ],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%keep, %scores : memref<?x1x1x1000xi1>, memref<?x16x?x1000xbf16>)
      outs(%weights_max.buffer : memref<?x16x?xf32>) {
  ^bb0(%keep_1: i1, %scores_1: bf16, %weights_max.so_far: f32):
    // scaled
    %scores_f32 = arith.extf %scores_1 : bf16 to f32
    %scaled = arith.mulf %scores_f32, %c0.125_f32 : f32

    // masked
    %masked = arith.select %keep_1, %scaled, %c-inf_f32 : f32

    // weights
    %weights_max = arith.maximumf %masked, %weights_max.so_far {reduction_axes = [3 : index], reduction_type = "x"} : f32
    linalg.yield %weights_max : f32
  }

  // weights: sum over l
  linalg.fill ins(%c0_f64 : f64) outs(%weights_sum.buffer : memref<?x16x?xf64>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k, l) -> (i, 0, 0, l)>,
        affine_map<(i, j, k, l) -> (i, j, k, l)>,
        affine_map<(i, j, k, l) -> (i, j, k)>,
        affine_map<(i, j, k, l) -> (i, j, k)>
      ],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%keep, %scores, %weights_max.buffer : memref<?x1x1x1000xi1>, memref<?x16x?x1000xbf16>, memref<?x16x?xf32>)
      outs(%weights_sum.buffer : memref<?x16x?xf64>) {
  ^bb0(%keep_1: i1, %scores_1: bf16, %weights_max: f32, %weights_sum.so_far: f64):
    // scaled
    %scores_f32 = arith.extf %scores_1 : bf16 to f32
    %scaled = arith.mulf %scores_f32, %c0.125_f32 : f32

    // masked
    %masked = arith.select %keep_1, %scaled, %c-inf_f32 : f32

    // weights
    %weights_sub = arith.subf %masked, %weights_max : f32
    %weights_exp = math.exp %weights_sub : f32
    %weights_exp.f64 = arith.extf %weights_exp : f32 to f64
    %weights_sum = arith.addf %weights_exp.f64, %weights_sum.so_far {reduction_axes = [3 : index], reduction_type = "x"} : f64
    linalg.yield %weights_sum : f64
  }

  // weights
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k) -> (i, j, k)>,
        affine_map<(i, j, k) -> (i, j, k)>
      ],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%weights_sum.buffer : memref<?x16x?xf64>)
      outs(%weights_div.buffer : memref<?x16x?xf32>) {
  ^bb0(%weights_sum: f64, %weights_div.out: f32):
    %weights_sum.f32 = arith.truncf %weights_sum : f64 to f32
    %weights_div = arith.divf %c1_f32, %weights_sum.f32 : f32
    linalg.yield %weights_div : f32
  }

  // weights
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k, l) -> (i, 0, 0, l)>,
        affine_map<(i, j, k, l) -> (i, j, k, l)>,
        affine_map<(i, j, k, l) -> (i, j, k)>,
        affine_map<(i, j, k, l) -> (i, j, k)>,
        affine_map<(i, j, k, l) -> (i, j, k, l)>
      ],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%keep, %scores, %weights_max.buffer, %weights_div.buffer : memref<?x1x1x1000xi1>, memref<?x16x?x1000xbf16>, memref<?x16x?xf32>, memref<?x16x?xf32>)
      outs(%weights : memref<?x16x?x1000xbf16>) {
  ^bb0(%keep_1: i1, %scores_1: bf16, %weights_max: f32, %weights_div: f32, %weights.out: bf16):
    // scaled
    %scores_f32 = arith.extf %scores_1 : bf16 to f32
    %scaled = arith.mulf %scores_f32, %c0.125_f32 : f32

    // masked
    %masked = arith.select %keep_1, %scaled, %c-inf_f32 : f32

    // weights
    %weights_sub = arith.subf %masked, %weights_max : f32
    %weights_exp = math.exp %weights_sub : f32
    %weights_mul = arith.mulf %weights_exp, %weights_div : f32
    %weights_bf16 = arith.truncf %weights_mul : f32 to bf16
    linalg.yield %weights_bf16 : bf16
  }
  memref.dealloc %weights_max.buffer : memref<?x16x?xf32>
  memref.dealloc %weights_sum.buffer : memref<?x16x?xf64>
  memref.dealloc %weights_div.buffer : memref<?x16x?xf32>
  return
}
