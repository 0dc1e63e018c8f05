// Computes iota, iota_1, less_equal.
//   writes less_equal: bool[tokens, tokens]
func.func @attention_kernel_0(
    %less_equal: memref<?x?xi1>,
    %tokens: index
) attributes {OperatorType = "Elementwise"} {
  affine.for %i = 0 to %tokens {
    affine.for %j.tile = 0 to %tokens step 4096 {
      // less_equal
      affine.for %j = affine_map<(d0) -> (d0)>(%j.tile) to min affine_map<(d0)[s0] -> (d0 + 4096, s0)>(%j.tile)[%tokens] {
        // iota_1
        %iota_1 = arith.index_cast %j : index to i32

        // iota
        %iota = arith.index_cast %i : index to i32

        // less_equal
        %less_equal_1 = arith.cmpi sle, %iota_1, %iota : i32
        affine.store %less_equal_1, %less_equal[%i, %j] : memref<?x?xi1>
      }
    }
  }
  return
}
