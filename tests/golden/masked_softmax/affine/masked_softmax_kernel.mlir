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
  %weights_max.buffer = memref.alloc() : memref<4xf32>
  %weights_sum.buffer = memref.alloc() : memref<4xf64>
  %weights_div.buffer = memref.alloc() : memref<4xf32>
  affine.for %i = 0 to %batch {
    affine.for %j = 0 to 16 {
      affine.for %k.tile = 0 to %queries step 4 {
        // weights: max over l
        affine.for %k = affine_map<(d0) -> (d0)>(%k.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%k.tile)[%queries] {
          affine.store %c-inf_f32, %weights_max.buffer[%k - %k.tile] : memref<4xf32>
        }
        affine.for %k = affine_map<(d0) -> (d0)>(%k.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%k.tile)[%queries] {
          %weights_max.before_l = affine.load %weights_max.buffer[%k - %k.tile] : memref<4xf32>
          %weights_max.after_l = affine.for %l = 0 to 1000 iter_args(%weights_max.so_far = %weights_max.before_l) -> (f32) {
            %keep_1 = affine.load %keep[%i, 0, 0, %l] : memref<?x1x1x1000xi1>
            %scores_1 = affine.load %scores[%i, %j, %k, %l] : memref<?x16x?x1000xbf16>

            // scaled
            %scores_f32 = arith.extf %scores_1 : bf16 to f32
            %scaled = arith.mulf %scores_f32, %c0.125_f32 : f32

            // masked
            %masked = arith.select %keep_1, %scaled, %c-inf_f32 : f32

            // weights
            %weights_max = arith.maximumf %masked, %weights_max.so_far {reduction_axes = [4 : index], reduction_type = "x"} : f32
            affine.yield %weights_max : f32
          } {reduction}
          affine.store %weights_max.after_l, %weights_max.buffer[%k - %k.tile] : memref<4xf32>
        }

        // weights: sum over l
        affine.for %k = affine_map<(d0) -> (d0)>(%k.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%k.tile)[%queries] {
          affine.store %c0_f64, %weights_sum.buffer[%k - %k.tile] : memref<4xf64>
        }
        affine.for %k = affine_map<(d0) -> (d0)>(%k.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%k.tile)[%queries] {
          %weights_sum.before_l = affine.load %weights_sum.buffer[%k - %k.tile] : memref<4xf64>
          %weights_sum.after_l = affine.for %l = 0 to 1000 iter_args(%weights_sum.so_far = %weights_sum.before_l) -> (f64) {
            %keep_1 = affine.load %keep[%i, 0, 0, %l] : memref<?x1x1x1000xi1>
            %scores_1 = affine.load %scores[%i, %j, %k, %l] : memref<?x16x?x1000xbf16>
            %weights_max = affine.load %weights_max.buffer[%k - %k.tile] : memref<4xf32>

            // scaled
            %scores_f32 = arith.extf %scores_1 : bf16 to f32
            %scaled = arith.mulf %scores_f32, %c0.125_f32 : f32

            // masked
            %masked = arith.select %keep_1, %scaled, %c-inf_f32 : f32

            // weights
            %weights_sub = arith.subf %masked, %weights_max : f32
            %weights_exp = math.exp %weights_sub : f32
            %weights_sum_filled.f64 = arith.extf %weights_exp : f32 to f64
            %weights_sum = arith.addf %weights_sum_filled.f64, %weights_sum.so_far {reduction_axes = [4 : index], reduction_type = "x"} : f64
            affine.yield %weights_sum : f64
          } {reduction}
          affine.store %weights_sum.after_l, %weights_sum.buffer[%k - %k.tile] : memref<4xf64>
        }

        // weights
        affine.for %k = affine_map<(d0) -> (d0)>(%k.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%k.tile)[%queries] {
          %weights_sum = affine.load %weights_sum.buffer[%k - %k.tile] : memref<4xf64>
          %weights_sum.f32 = arith.truncf %weights_sum : f64 to f32
          %weights_div = arith.divf %c1_f32, %weights_sum.f32 : f32
          affine.store %weights_div, %weights_div.buffer[%k - %k.tile] : memref<4xf32>
        }

        // weights
        affine.for %k = affine_map<(d0) -> (d0)>(%k.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%k.tile)[%queries] {
          affine.for %l = 0 to 1000 {
            %keep_1 = affine.load %keep[%i, 0, 0, %l] : memref<?x1x1x1000xi1>
            %scores_1 = affine.load %scores[%i, %j, %k, %l] : memref<?x16x?x1000xbf16>
            %weights_max = affine.load %weights_max.buffer[%k - %k.tile] : memref<4xf32>
            %weights_div = affine.load %weights_div.buffer[%k - %k.tile] : memref<4xf32>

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
            affine.store %weights_bf16, %weights[%i, %j, %k, %l] : memref<?x16x?x1000xbf16>
          }
        }
      }
    }
  }
  memref.dealloc %weights_max.buffer : memref<4xf32>
  memref.dealloc %weights_sum.buffer : memref<4xf64>
  memref.dealloc %weights_div.buffer : memref<4xf32>
  return
}
