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
  %c-3.403e38_f32 = arith.constant -3.4028235e+38 : f32
  %c0_f64 = arith.constant 0.0 : f64
  %c0.125_f32 = arith.constant 0.125 : f32
  %c-inf_f32 = arith.constant 0xFF800000 : f32
  %c0_f32 = arith.constant 0.0 : f32
  %c1_f32 = arith.constant 1.0 : f32
  %weights_sum_lanes.buffer = memref.alloc() : memref<128xf32>
  %weights_sum_lanes_1.buffer = memref.alloc() : memref<128xf64>
  %weights_sum_lanes_2.buffer = memref.alloc() : memref<64x128xf64>
  %scores_1.buffer = memref.alloc() : memref<128xf64>
  %weights_sum_2.buffer = memref.alloc() : memref<128xf32>
  %weights_sum_f32.buffer = memref.alloc() : memref<128xf32>
  %weights_sum_10.buffer = memref.alloc() : memref<128xi1>
  %weights_sum_13.buffer = memref.alloc() : memref<128xf32>
  %mixed_3.buffer = memref.alloc() : memref<64xf64>
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to %tokens {
      // weights: accumulate lanes over the tiles of l
      affine.for %l = 0 to min affine_map<()[s0] -> (128, s0)>()[%tokens] {
        affine.store %c-3.403e38_f32, %weights_sum_lanes.buffer[%l] : memref<128xf32>
      }
      affine.for %l = 0 to min affine_map<()[s0] -> (128, s0)>()[%tokens] {
        affine.store %c0_f64, %weights_sum_lanes_1.buffer[%l] : memref<128xf64>
      }
      affine.for %k_1 = 0 to 64 {
        affine.for %l = 0 to min affine_map<()[s0] -> (128, s0)>()[%tokens] {
          affine.store %c0_f64, %weights_sum_lanes_2.buffer[%k_1, %l] : memref<64x128xf64>
        }
      }
      affine.for %l.tile = 0 to %tokens step 128 {
        // scores: sum over m
        affine.for %l = affine_map<(d0) -> (d0)>(%l.tile) to min affine_map<(d0)[s0] -> (d0 + 128, s0)>(%l.tile)[%tokens] {
          affine.store %c0_f64, %scores_1.buffer[%l - %l.tile] : memref<128xf64>
        }
        affine.for %l = affine_map<(d0) -> (d0)>(%l.tile) to min affine_map<(d0)[s0] -> (d0 + 128, s0)>(%l.tile)[%tokens] {
          %scores_1.before_m = affine.load %scores_1.buffer[%l - %l.tile] : memref<128xf64>
          %scores_1.after_m = affine.for %m = 0 to 64 iter_args(%scores_1.so_far = %scores_1.before_m) -> (f64) {
            %q_1 = affine.load %q[%i, %j, %m] : memref<32x?x64xf16>
            %k_2 = affine.load %k[%i, %l, %m] : memref<32x?x64xf16>
            %scores_f32 = arith.extf %q_1 : f16 to f32
            %scores_f32_1 = arith.extf %k_2 : f16 to f32
            %scores = arith.mulf %scores_f32, %scores_f32_1 : f32
            %scores.f64 = arith.extf %scores : f32 to f64
            %scores_1 = arith.addf %scores.f64, %scores_1.so_far {reduction_axes = [4 : index], reduction_type = "x"} : f64
            affine.yield %scores_1 : f64
          } {reduction}
          affine.store %scores_1.after_m, %scores_1.buffer[%l - %l.tile] : memref<128xf64>
        }

        // weights
        affine.for %l = affine_map<(d0) -> (d0)>(%l.tile) to min affine_map<(d0)[s0] -> (d0 + 128, s0)>(%l.tile)[%tokens] {
          %scores_1 = affine.load %scores_1.buffer[%l - %l.tile] : memref<128xf64>
          %weights_sum_so_far = affine.load %weights_sum_lanes.buffer[%l - %l.tile] : memref<128xf32>

          // iota
          %iota = arith.index_cast %j : index to i32

          // iota_1
          %iota_1 = arith.index_cast %l : index to i32

          // less_equal
          %less_equal = arith.cmpi sle, %iota_1, %iota : i32

          // mul
          %scores_1.f32 = arith.truncf %scores_1 : f64 to f32
          %mul = arith.mulf %scores_1.f32, %c0.125_f32 : f32

          // where
          %where = arith.select %less_equal, %mul, %c-inf_f32 : f32

          // weights
          %weights_sum = arith.maximumf %weights_sum_so_far, %where : f32
          %weights_sum_1 = arith.subf %weights_sum_so_far, %weights_sum : f32
          %weights_sum_2 = math.exp %weights_sum_1 : f32
          %weights_sum_3 = arith.subf %where, %weights_sum : f32
          %weights_sum_4 = math.exp %weights_sum_3 : f32
          %weights_sum_f16 = arith.truncf %weights_sum_4 : f32 to f16
          %weights_sum_f32 = arith.extf %weights_sum_f16 : f16 to f32
          affine.store %weights_sum_2, %weights_sum_2.buffer[%l - %l.tile] : memref<128xf32>
          affine.store %weights_sum_f32, %weights_sum_f32.buffer[%l - %l.tile] : memref<128xf32>
        }
        affine.for %k_1 = 0 to 64 {
          affine.for %l = affine_map<(d0) -> (d0)>(%l.tile) to min affine_map<(d0)[s0] -> (d0 + 128, s0)>(%l.tile)[%tokens] {
            %weights_sum_so_far_2 = affine.load %weights_sum_lanes_2.buffer[%k_1, %l - %l.tile] : memref<64x128xf64>
            %v_1 = affine.load %v[%i, %l, %k_1] : memref<32x?x64xf16>
            %weights_sum_f32 = affine.load %weights_sum_f32.buffer[%l - %l.tile] : memref<128xf32>
            %weights_sum_2 = affine.load %weights_sum_2.buffer[%l - %l.tile] : memref<128xf32>

            // mixed
            %mixed_f32 = arith.extf %v_1 : f16 to f32

            // weights
            %weights_sum_5 = arith.mulf %weights_sum_f32, %mixed_f32 : f32
            %weights_sum_2.f64 = arith.extf %weights_sum_2 : f32 to f64
            %weights_sum_filled_2.f64 = arith.extf %weights_sum_5 : f32 to f64
            %weights_sum_7 = math.fma %weights_sum_so_far_2, %weights_sum_2.f64, %weights_sum_filled_2.f64 {reduction_axes = [2 : index], reduction_type = "x"} : f64
            affine.store %weights_sum_7, %weights_sum_lanes_2.buffer[%k_1, %l - %l.tile] : memref<64x128xf64>
          }
        }
        affine.for %l = affine_map<(d0) -> (d0)>(%l.tile) to min affine_map<(d0)[s0] -> (d0 + 128, s0)>(%l.tile)[%tokens] {
          %weights_sum_so_far = affine.load %weights_sum_lanes.buffer[%l - %l.tile] : memref<128xf32>
          %weights_sum_so_far_1 = affine.load %weights_sum_lanes_1.buffer[%l - %l.tile] : memref<128xf64>
          %scores_1 = affine.load %scores_1.buffer[%l - %l.tile] : memref<128xf64>
          %weights_sum_2 = affine.load %weights_sum_2.buffer[%l - %l.tile] : memref<128xf32>

          // iota
          %iota = arith.index_cast %j : index to i32

          // iota_1
          %iota_1 = arith.index_cast %l : index to i32

          // less_equal
          %less_equal = arith.cmpi sle, %iota_1, %iota : i32

          // mul
          %scores_1.f32 = arith.truncf %scores_1 : f64 to f32
          %mul = arith.mulf %scores_1.f32, %c0.125_f32 : f32

          // where
          %where = arith.select %less_equal, %mul, %c-inf_f32 : f32

          // weights
          %weights_sum = arith.maximumf %weights_sum_so_far, %where {reduction_axes = [2 : index], reduction_type = "x"} : f32
          %weights_sum_3 = arith.subf %where, %weights_sum : f32
          %weights_sum_4 = math.exp %weights_sum_3 : f32
          %weights_sum_2.f64 = arith.extf %weights_sum_2 : f32 to f64
          %weights_sum_filled_1.f64 = arith.extf %weights_sum_4 : f32 to f64
          %weights_sum_6 = math.fma %weights_sum_so_far_1, %weights_sum_2.f64, %weights_sum_filled_1.f64 {reduction_axes = [2 : index], reduction_type = "x"} : f64
          affine.store %weights_sum, %weights_sum_lanes.buffer[%l - %l.tile] : memref<128xf32>
          affine.store %weights_sum_6, %weights_sum_lanes_1.buffer[%l - %l.tile] : memref<128xf64>
        }
      } {reduction}

      // weights: max over l
      %weights_max.after_l = affine.for %l = 0 to min affine_map<()[s0] -> (128, s0)>()[%tokens] iter_args(%weights_max.so_far = %c-inf_f32) -> (f32) {
        %weights_sum_lanes_1 = affine.load %weights_sum_lanes_1.buffer[%l] : memref<128xf64>
        %weights_sum_lanes = affine.load %weights_sum_lanes.buffer[%l] : memref<128xf32>
        %weights_sum_lanes_1.f32 = arith.truncf %weights_sum_lanes_1 : f64 to f32
        %weights_sum_8 = arith.cmpf oeq, %weights_sum_lanes_1.f32, %c0_f32 : f32
        %weights_sum_9 = arith.select %weights_sum_8, %c-inf_f32, %weights_sum_lanes : f32
        %weights_max = arith.maximumf %weights_sum_9, %weights_max.so_far {reduction_axes = [2 : index], reduction_type = "x"} : f32
        affine.yield %weights_max : f32
      } {reduction}

      // weights
      affine.for %l = 0 to min affine_map<()[s0] -> (128, s0)>()[%tokens] {
        %weights_sum_lanes_1 = affine.load %weights_sum_lanes_1.buffer[%l] : memref<128xf64>
        %weights_sum_lanes = affine.load %weights_sum_lanes.buffer[%l] : memref<128xf32>
        %weights_sum_lanes_1.f32 = arith.truncf %weights_sum_lanes_1 : f64 to f32
        %weights_sum_8 = arith.cmpf oeq, %weights_sum_lanes_1.f32, %c0_f32 : f32
        %weights_sum_9 = arith.select %weights_sum_8, %c-inf_f32, %weights_sum_lanes : f32
        %weights_sum_10 = arith.cmpf oeq, %weights_sum_9, %c-inf_f32 : f32
        %weights_sum_12 = arith.subf %weights_sum_9, %weights_max.after_l : f32
        %weights_sum_13 = math.exp %weights_sum_12 : f32
        affine.store %weights_sum_10, %weights_sum_10.buffer[%l] : memref<128xi1>
        affine.store %weights_sum_13, %weights_sum_13.buffer[%l] : memref<128xf32>
      }

      // weights: sum over l
      %weights_sum_15.after_l = affine.for %l = 0 to min affine_map<()[s0] -> (128, s0)>()[%tokens] iter_args(%weights_sum_15.so_far = %c0_f64) -> (f64) {
        %weights_sum_10 = affine.load %weights_sum_10.buffer[%l] : memref<128xi1>
        %weights_sum_lanes_1 = affine.load %weights_sum_lanes_1.buffer[%l] : memref<128xf64>
        %weights_sum_13 = affine.load %weights_sum_13.buffer[%l] : memref<128xf32>
        %weights_sum_lanes_1.f32 = arith.truncf %weights_sum_lanes_1 : f64 to f32
        %weights_sum_11 = arith.select %weights_sum_10, %c1_f32, %weights_sum_lanes_1.f32 : f32
        %weights_sum_14 = arith.mulf %weights_sum_11, %weights_sum_13 : f32
        %weights_sum_14.f64 = arith.extf %weights_sum_14 : f32 to f64
        %weights_sum_15 = arith.addf %weights_sum_14.f64, %weights_sum_15.so_far {reduction_axes = [2 : index], reduction_type = "x"} : f64
        affine.yield %weights_sum_15 : f64
      } {reduction}

      // weights
      %weights_sum_15.f32 = arith.truncf %weights_sum_15.after_l : f64 to f32
      %weights_div = arith.divf %c1_f32, %weights_sum_15.f32 : f32

      // mixed: sum over l
      affine.for %k_1 = 0 to 64 {
        affine.store %c0_f64, %mixed_3.buffer[%k_1] : memref<64xf64>
      }
      affine.for %k_1 = 0 to 64 {
        %mixed_3.before_l = affine.load %mixed_3.buffer[%k_1] : memref<64xf64>
        %mixed_3.after_l = affine.for %l = 0 to min affine_map<()[s0] -> (128, s0)>()[%tokens] iter_args(%mixed_3.so_far = %mixed_3.before_l) -> (f64) {
          %weights_sum_10 = affine.load %weights_sum_10.buffer[%l] : memref<128xi1>
          %weights_sum_lanes_2 = affine.load %weights_sum_lanes_2.buffer[%k_1, %l] : memref<64x128xf64>
          %weights_sum_13 = affine.load %weights_sum_13.buffer[%l] : memref<128xf32>
          %weights_sum_lanes_2.f32 = arith.truncf %weights_sum_lanes_2 : f64 to f32
          %mixed_1 = arith.select %weights_sum_10, %c1_f32, %weights_sum_lanes_2.f32 : f32
          %mixed_2 = arith.mulf %mixed_1, %weights_sum_13 : f32
          %mixed_2.f64 = arith.extf %mixed_2 : f32 to f64
          %mixed_3 = arith.addf %mixed_2.f64, %mixed_3.so_far {reduction_axes = [3 : index], reduction_type = "x"} : f64
          affine.yield %mixed_3 : f64
        } {reduction}
        affine.store %mixed_3.after_l, %mixed_3.buffer[%k_1] : memref<64xf64>
      }

      // mixed
      affine.for %k_1 = 0 to 64 {
        %mixed_3 = affine.load %mixed_3.buffer[%k_1] : memref<64xf64>
        %mixed_3.f32 = arith.truncf %mixed_3 : f64 to f32
        %mixed_4 = arith.mulf %mixed_3.f32, %weights_div : f32
        %mixed_f16 = arith.truncf %mixed_4 : f32 to f16
        affine.store %mixed_f16, %mixed[%i, %j, %k_1] : memref<32x?x64xf16>
      }
    }
  }
  memref.dealloc %weights_sum_lanes.buffer : memref<128xf32>
  memref.dealloc %weights_sum_lanes_1.buffer : memref<128xf64>
  memref.dealloc %weights_sum_lanes_2.buffer : memref<64x128xf64>
  memref.dealloc %scores_1.buffer : memref<128xf64>
  memref.dealloc %weights_sum_2.buffer : memref<128xf32>
  memref.dealloc %weights_sum_f32.buffer : memref<128xf32>
  memref.dealloc %weights_sum_10.buffer : memref<128xi1>
  memref.dealloc %weights_sum_13.buffer : memref<128xf32>
  memref.dealloc %mixed_3.buffer : memref<64xf64>
  return
}
