// Computes cast, reshape, abs, max, maximum, div, div_1, round, cast_1, reshape_1, squeeze.
//   reads x: bf16[tokens, 7168]
//   writes squeeze: f32[tokens, 56]
//   writes reshape_1: i8[tokens, 7168]
func.func @quantize_kernel(
    %x: memref<?x7168xbf16>,
    %squeeze: memref<?x56xf32>,
    %reshape_1: memref<?x7168xi8>,
    %tokens: index
) attributes {OperatorType = "Reduction"} {
  %c-inf_f32 = arith.constant 0xFF800000 : f32
  %c0.0001_f32 = arith.constant 0.0001 : f32
  %c127_f32 = arith.constant 127.0 : f32
  %v_max.buffer = memref.alloc() : memref<4x8xf32>
  %div.buffer = memref.alloc() : memref<4x8xf32>
  affine.for %i.tile = 0 to %tokens step 4 {
    affine.for %j.tile = 0 to 56 step 8 {
      // max: max over k
      affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%i.tile)[%tokens] {
        affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 8)>(%j.tile) {
          affine.store %c-inf_f32, %v_max.buffer[%i - %i.tile, %j - %j.tile] : memref<4x8xf32>
        }
      }
      affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%i.tile)[%tokens] {
        affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 8)>(%j.tile) {
          %v_max.before_k = affine.load %v_max.buffer[%i - %i.tile, %j - %j.tile] : memref<4x8xf32>
          %v_max.after_k = affine.for %k = 0 to 128 iter_args(%v_max.so_far = %v_max.before_k) -> (f32) {
            %x_1 = affine.load %x[%i, %j * 128 + %k] : memref<?x7168xbf16>

            // cast
            %x_f32 = arith.extf %x_1 : bf16 to f32

            // abs
            %abs = math.absf %x_f32 : f32

            // max
            %v_max = arith.maximumf %abs, %v_max.so_far {reduction_axes = [4 : index], reduction_type = "x"} : f32
            affine.yield %v_max : f32
          } {reduction}
          affine.store %v_max.after_k, %v_max.buffer[%i - %i.tile, %j - %j.tile] : memref<4x8xf32>
        }
      }

      // div, squeeze
      affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%i.tile)[%tokens] {
        affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 8)>(%j.tile) {
          %v_max = affine.load %v_max.buffer[%i - %i.tile, %j - %j.tile] : memref<4x8xf32>

          // maximum
          %maximum = arith.maximumf %v_max, %c0.0001_f32 : f32

          // div
          %div = arith.divf %maximum, %c127_f32 : f32
          affine.store %div, %div.buffer[%i - %i.tile, %j - %j.tile] : memref<4x8xf32>
          affine.store %div, %squeeze[%i, %j] : memref<?x56xf32>
        }
      }

      // reshape_1
      affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%i.tile)[%tokens] {
        affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to affine_map<(d0) -> (d0 + 8)>(%j.tile) {
          affine.for %k = 0 to 128 {
            %x_1 = affine.load %x[%i, %j * 128 + %k] : memref<?x7168xbf16>
            %div = affine.load %div.buffer[%i - %i.tile, %j - %j.tile] : memref<4x8xf32>

            // cast
            %x_f32 = arith.extf %x_1 : bf16 to f32

            // div_1
            %div_1 = arith.divf %x_f32, %div : f32

            // round
            %round = math.roundeven %div_1 : f32

            // cast_1
            %cast_1_i32 = arith.fptosi %round : f32 to i32
            %cast_1_i8 = arith.trunci %cast_1_i32 : i32 to i8
            affine.store %cast_1_i8, %reshape_1[%i, %j * 128 + %k] : memref<?x7168xi8>
          }
        }
      }
    }
  }
  memref.dealloc %v_max.buffer : memref<4x8xf32>
  memref.dealloc %div.buffer : memref<4x8xf32>
  return
}
