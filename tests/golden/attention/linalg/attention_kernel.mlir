// Computes transpose, scores, mul, iota, iota_1, less_equal, where, weights, cast, mixed.
//   reads q: f16[32, tokens, 64]
//   reads k: f16[32, tokens, 64]
//   reads v: f16[32, tokens, 64]
//   writes mixed: f16[32, tokens, 64]
func.func @attention_kernel(
    %q: memref<32x?x64xf16>,
    %k: memref<32x?x64xf16>,
    %v: memref<32x?x64xf16>,
    %mixed: memref<32x?x64xf16>,
    %tokens: index
) attributes {OperatorType = "Reduction"} {
  %c0_f64 = arith.constant 0.0 : f64
  %c-inf_f32 = arith.constant 0xFF800000 : f32
  %c0.125_f32 = arith.constant 0.125 : f32
  %c1_f32 = arith.constant 1.0 : f32
  %scores_1.buffer = memref.alloc(%tokens, %tokens) : memref<32x?x?xf64>
  %weights_max.buffer = memref.alloc(%tokens) : memref<32x?xf32>
  %weights_sum.buffer = memref.alloc(%tokens) : memref<32x?xf64>
  %weights_div.buffer = memref.alloc(%tokens) : memref<32x?xf32>
  %cast_1.buffer = memref.alloc(%tokens, %tokens) : memref<32x?x?xf32>
  %mixed_2.buffer = memref.alloc(%tokens) : memref<32x?x64xf64>

  // scores: sum over m
  linalg.fill ins(%c0_f64 : f64) outs(%scores_1.buffer : memref<32x?x?xf64>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, l, m) -> (i, j, m)>,
        affine_map<(i, j, l, m) -> (i, l, m)>,
        affine_map<(i, j, l, m) -> (i, j, l)>
      ],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%q, %k : memref<32x?x64xf16>, memref<32x?x64xf16>)
      outs(%scores_1.buffer : memref<32x?x?xf64>) {
  ^bb0(%q_1: f16, %k_2: f16, %scores_1.so_far: f64):
    %scores_f32 = arith.extf %q_1 : f16 to f32
    %scores_f32_1 = arith.extf %k_2 : f16 to f32
    %scores = arith.mulf %scores_f32, %scores_f32_1 : f32
    %scores.f64 = arith.extf %scores : f32 to f64
    %scores_1 = arith.addf %scores.f64, %scores_1.so_far {reduction_axes = [3 : index], reduction_type = "x"} : f64
    linalg.yield %scores_1 : f64
  }

  // weights: max over l
  linalg.fill ins(%c-inf_f32 : f32) outs(%weights_max.buffer : memref<32x?xf32>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, l) -> (i, j, l)>,
        affine_map<(i, j, l) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%scores_1.buffer : memref<32x?x?xf64>)
      outs(%weights_max.buffer : memref<32x?xf32>) {
  ^bb0(%scores_1: f64, %weights_max.so_far: f32):
    %j = linalg.index 1 : index
    %l = linalg.index 2 : index

    // iota_1
    %iota_1 = arith.index_cast %l : index to i32

    // iota
    %iota = arith.index_cast %j : index to i32

    // less_equal
    %less_equal = arith.cmpi sle, %iota_1, %iota : i32

    // mul
    %scores_1.f32 = arith.truncf %scores_1 : f64 to f32
    %mul = arith.mulf %scores_1.f32, %c0.125_f32 : f32

    // where
    %where = arith.select %less_equal, %mul, %c-inf_f32 : f32

    // weights
    %weights_max = arith.maximumf %where, %weights_max.so_far {reduction_axes = [2 : index], reduction_type = "x"} : f32
    linalg.yield %weights_max : f32
  }

  // weights: sum over l
  linalg.fill ins(%c0_f64 : f64) outs(%weights_sum.buffer : memref<32x?xf64>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, l) -> (i, j, l)>,
        affine_map<(i, j, l) -> (i, j)>,
        affine_map<(i, j, l) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%scores_1.buffer, %weights_max.buffer : memref<32x?x?xf64>, memref<32x?xf32>)
      outs(%weights_sum.buffer : memref<32x?xf64>) {
  ^bb0(%scores_1: f64, %weights_max: f32, %weights_sum.so_far: f64):
    %j = linalg.index 1 : index
    %l = linalg.index 2 : index

    // iota_1
    %iota_1 = arith.index_cast %l : index to i32

    // iota
    %iota = arith.index_cast %j : index to i32

    // less_equal
    %less_equal = arith.cmpi sle, %iota_1, %iota : i32

    // mul
    %scores_1.f32 = arith.truncf %scores_1 : f64 to f32
    %mul = arith.mulf %scores_1.f32, %c0.125_f32 : f32

    // where
    %where = arith.select %less_equal, %mul, %c-inf_f32 : f32

    // weights
    %weights_sub = arith.subf %where, %weights_max : f32
    %weights_exp = math.exp %weights_sub : f32
    %weights_exp.f64 = arith.extf %weights_exp : f32 to f64
    %weights_sum = arith.addf %weights_exp.f64, %weights_sum.so_far {reduction_axes = [2 : index], reduction_type = "x"} : f64
    linalg.yield %weights_sum : f64
  }

  // weights
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel"]}
      ins(%weights_sum.buffer : memref<32x?xf64>)
      outs(%weights_div.buffer : memref<32x?xf32>) {
  ^bb0(%weights_sum: f64, %weights_div.out: f32):
    %weights_sum.f32 = arith.truncf %weights_sum : f64 to f32
    %weights_div = arith.divf %c1_f32, %weights_sum.f32 : f32
    linalg.yield %weights_div : f32
  }

  // cast
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, l) -> (i, j, l)>,
        affine_map<(i, j, l) -> (i, j)>,
        affine_map<(i, j, l) -> (i, j)>,
        affine_map<(i, j, l) -> (i, j, l)>
      ],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores_1.buffer, %weights_max.buffer, %weights_div.buffer : memref<32x?x?xf64>, memref<32x?xf32>, memref<32x?xf32>)
      outs(%cast_1.buffer : memref<32x?x?xf32>) {
  ^bb0(%scores_1: f64, %weights_max: f32, %weights_div: f32, %cast_1.out: f32):
    %j = linalg.index 1 : index
    %l = linalg.index 2 : index

    // iota_1
    %iota_1 = arith.index_cast %l : index to i32

    // iota
    %iota = arith.index_cast %j : index to i32

    // less_equal
    %less_equal = arith.cmpi sle, %iota_1, %iota : i32

    // mul
    %scores_1.f32 = arith.truncf %scores_1 : f64 to f32
    %mul = arith.mulf %scores_1.f32, %c0.125_f32 : f32

    // where
    %where = arith.select %less_equal, %mul, %c-inf_f32 : f32

    // weights
    %weights_sub = arith.subf %where, %weights_max : f32
    %weights_exp = math.exp %weights_sub : f32
    %weights = arith.mulf %weights_exp, %weights_div : f32

    // cast
    %cast = arith.truncf %weights : f32 to f16
    %cast_1 = arith.extf %cast : f16 to f32
    linalg.yield %cast_1 : f32
  }

  // mixed: sum over l
  linalg.fill ins(%c0_f64 : f64) outs(%mixed_2.buffer : memref<32x?x64xf64>)
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k_1, l) -> (i, l, k_1)>,
        affine_map<(i, j, k_1, l) -> (i, j, l)>,
        affine_map<(i, j, k_1, l) -> (i, j, k_1)>
      ],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%v, %cast_1.buffer : memref<32x?x64xf16>, memref<32x?x?xf32>)
      outs(%mixed_2.buffer : memref<32x?x64xf64>) {
  ^bb0(%v_1: f16, %cast_1: f32, %mixed_2.so_far: f64):
    %mixed_f32 = arith.extf %v_1 : f16 to f32
    %mixed_1 = arith.mulf %cast_1, %mixed_f32 : f32
    %mixed_1.f64 = arith.extf %mixed_1 : f32 to f64
    %mixed_2 = arith.addf %mixed_1.f64, %mixed_2.so_far {reduction_axes = [3 : index], reduction_type = "x"} : f64
    linalg.yield %mixed_2 : f64
  }

  // mixed
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k_1) -> (i, j, k_1)>,
        affine_map<(i, j, k_1) -> (i, j, k_1)>
      ],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%mixed_2.buffer : memref<32x?x64xf64>)
      outs(%mixed : memref<32x?x64xf16>) {
  ^bb0(%mixed_2: f64, %mixed.out: f16):
    %mixed_2.f32 = arith.truncf %mixed_2 : f64 to f32
    %mixed_f16 = arith.truncf %mixed_2.f32 : f32 to f16
    linalg.yield %mixed_f16 : f16
  }
  memref.dealloc %scores_1.buffer : memref<32x?x?xf64>
  memref.dealloc %weights_max.buffer : memref<32x?xf32>
  memref.dealloc %weights_sum.buffer : memref<32x?xf64>
  memref.dealloc %weights_div.buffer : memref<32x?xf32>
  memref.dealloc %cast_1.buffer : memref<32x?x?xf32>
  memref.dealloc %mixed_2.buffer : memref<32x?x64xf64>
  return
}
