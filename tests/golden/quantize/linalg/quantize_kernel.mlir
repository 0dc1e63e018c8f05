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
  %v_max.buffer = memref.alloc(%tokens) : memref<?x56xf32>
  %div.buffer = memref.alloc(%tokens) : memref<?x56xf32>

  // max: max over k
  linalg.fill ins(%c-inf_f32 : f32) outs(%v_max.buffer : memref<?x56xf32>)
  %x.split = memref.expand_shape %x [[0], [1, 2]] output_shape [%tokens, 56, 128]
      : memref<?x7168xbf16> into memref<?x56x128xbf16>
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k) -> (i, j, k)>,
        affine_map<(i, j, k) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x.split : memref<?x56x128xbf16>)
      outs(%v_max.buffer : memref<?x56xf32>) {
  ^bb0(%x_1: bf16, %v_max.so_far: f32):
    // cast
    %x_f32 = arith.extf %x_1 : bf16 to f32

    // abs
    %abs = math.absf %x_f32 : f32

    // max
    %v_max = arith.maximumf %abs, %v_max.so_far {reduction_axes = [2 : index], reduction_type = "x"} : f32
    linalg.yield %v_max : f32
  }

  // div, squeeze
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>,
        affine_map<(i, j) -> (i, j)>
      ],
      iterator_types = ["parallel", "parallel"]}
      ins(%v_max.buffer : memref<?x56xf32>)
      outs(%div.buffer, %squeeze : memref<?x56xf32>, memref<?x56xf32>) {
  ^bb0(%v_max: f32, %div.out: f32, %squeeze.out: f32):
    // maximum
    %maximum = arith.maximumf %v_max, %c0.0001_f32 : f32

    // div
    %div = arith.divf %maximum, %c127_f32 : f32
    linalg.yield %div, %div : f32, f32
  }

  // reshape_1
  %reshape_1.split = memref.expand_shape %reshape_1 [[0], [1, 2]] output_shape [%tokens, 56, 128]
      : memref<?x7168xi8> into memref<?x56x128xi8>
  linalg.generic {
      indexing_maps = [
        affine_map<(i, j, k) -> (i, j, k)>,
        affine_map<(i, j, k) -> (i, j)>,
        affine_map<(i, j, k) -> (i, j, k)>
      ],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x.split, %div.buffer : memref<?x56x128xbf16>, memref<?x56xf32>)
      outs(%reshape_1.split : memref<?x56x128xi8>) {
  ^bb0(%x_1: bf16, %div: f32, %reshape_1.out: i8):
    // cast
    %x_f32 = arith.extf %x_1 : bf16 to f32

    // div_1
    %div_1 = arith.divf %x_f32, %div : f32

    // round
    %round = math.roundeven %div_1 : f32

    // cast_1
    %cast_1_i32 = arith.fptosi %round : f32 to i32
    %cast_1_i8 = arith.trunci %cast_1_i32 : i32 to i8
    linalg.yield %cast_1_i8 : i8
  }
  memref.dealloc %v_max.buffer : memref<?x56xf32>
  memref.dealloc %div.buffer : memref<?x56xf32>
  return
}
