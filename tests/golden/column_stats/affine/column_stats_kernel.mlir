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
  %c1_f32 = arith.constant 1.0 : f32
  %c0_f32 = arith.constant 0.0 : f32
  %variance_sum_1_lanes.buffer = memref.alloc() : memref<32x256xf64>
  %variance_sum_1_lanes_1.buffer = memref.alloc() : memref<32x256xf64>
  %variance_sum_1_lanes_2.buffer = memref.alloc() : memref<f64>
  %variance_sum_1_lanes_3.buffer = memref.alloc() : memref<32xf64>
  %variance_sum_1_3.buffer = memref.alloc() : memref<32xf32>
  %mean_sum.buffer = memref.alloc() : memref<256xf64>
  %mean_1.buffer = memref.alloc() : memref<256xf32>
  %variance_sum_1_12.buffer = memref.alloc() : memref<32xf32>
  %variance_sum_1_17.buffer = memref.alloc() : memref<256xf64>

  // variance: accumulate lanes over the tiles of i
  affine.for %i = 0 to min affine_map<()[s0] -> (32, s0)>()[%rows] {
    affine.for %j = 0 to 256 {
      affine.store %c0_f64, %variance_sum_1_lanes.buffer[%i, %j] : memref<32x256xf64>
    }
  }
  affine.for %i = 0 to min affine_map<()[s0] -> (32, s0)>()[%rows] {
    affine.for %j = 0 to 256 {
      affine.store %c0_f64, %variance_sum_1_lanes_1.buffer[%i, %j] : memref<32x256xf64>
    }
  }
  affine.store %c0_f64, %variance_sum_1_lanes_2.buffer[] : memref<f64>
  affine.for %i = 0 to min affine_map<()[s0] -> (32, s0)>()[%rows] {
    affine.store %c0_f64, %variance_sum_1_lanes_3.buffer[%i] : memref<32xf64>
  }
  affine.for %i.tile = 0 to %rows step 32 {
    // variance
    %variance_sum_1_so_far_2 = affine.load %variance_sum_1_lanes_2.buffer[] : memref<f64>
    %const_1.f64 = arith.extf %c1_f32 : f32 to f64
    %variance_sum_1 = arith.addf %variance_sum_1_so_far_2, %const_1.f64 : f64
    %variance_sum_1.f32 = arith.truncf %variance_sum_1 : f64 to f32
    %variance_sum_1_1 = arith.maximumf %variance_sum_1.f32, %c1_f32 : f32
    %variance_sum_1_so_far_2.f32 = arith.truncf %variance_sum_1_so_far_2 : f64 to f32
    %variance_sum_1_2 = arith.divf %variance_sum_1_so_far_2.f32, %variance_sum_1_1 : f32
    %variance_sum_1_4 = arith.maximumf %variance_sum_1_so_far_2.f32, %c1_f32 : f32
    %variance_sum_1_5 = arith.divf %c1_f32, %variance_sum_1_4 : f32
    %variance_sum_1_6 = arith.negf %variance_sum_1_5 : f32

    // variance
    affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 32, s0)>(%i.tile)[%rows] {
      %variance_sum_1_3 = arith.mulf %c1_f32, %variance_sum_1_2 : f32
      affine.store %variance_sum_1_3, %variance_sum_1_3.buffer[%i - %i.tile] : memref<32xf32>
    }
    affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 32, s0)>(%i.tile)[%rows] {
      affine.for %j = 0 to 256 {
        %variance_sum_1_so_far = affine.load %variance_sum_1_lanes.buffer[%i - %i.tile, %j] : memref<32x256xf64>
        %variance_sum_1_so_far_1 = affine.load %variance_sum_1_lanes_1.buffer[%i - %i.tile, %j] : memref<32x256xf64>
        %x_1 = affine.load %x[%i, %j] : memref<?x256xf16>
        %variance_sum_1_3 = affine.load %variance_sum_1_3.buffer[%i - %i.tile] : memref<32xf32>

        // wide
        %x_f32 = arith.extf %x_1 : f16 to f32

        // variance
        %variance_sum_1_so_far.f32 = arith.truncf %variance_sum_1_so_far : f64 to f32
        %variance_sum_1_7 = math.fma %variance_sum_1_so_far.f32, %variance_sum_1_6, %x_f32 : f32
        %variance_sum_1_filled.f64 = arith.extf %x_f32 : f32 to f64
        %variance_sum_1_8 = arith.addf %variance_sum_1_so_far, %variance_sum_1_filled.f64 {reduction_axes = [0 : index], reduction_type = "y"} : f64
        %variance_sum_1_9 = arith.mulf %variance_sum_1_7, %variance_sum_1_3 : f32
        %variance_sum_1_9.f64 = arith.extf %variance_sum_1_9 : f32 to f64
        %variance_sum_1_7.f64 = arith.extf %variance_sum_1_7 : f32 to f64
        %variance_sum_1_10 = math.fma %variance_sum_1_9.f64, %variance_sum_1_7.f64, %variance_sum_1_so_far_1 {reduction_axes = [0 : index], reduction_type = "y"} : f64
        affine.store %variance_sum_1_8, %variance_sum_1_lanes.buffer[%i - %i.tile, %j] : memref<32x256xf64>
        affine.store %variance_sum_1_10, %variance_sum_1_lanes_1.buffer[%i - %i.tile, %j] : memref<32x256xf64>
      }
    }
    affine.for %i = affine_map<(d0) -> (d0)>(%i.tile) to min affine_map<(d0)[s0] -> (d0 + 32, s0)>(%i.tile)[%rows] {
      %variance_sum_1_so_far_3 = affine.load %variance_sum_1_lanes_3.buffer[%i - %i.tile] : memref<32xf64>

      // variance
      %variance_sum_1_filled_1.f64 = arith.extf %c1_f32 : f32 to f64
      %variance_sum_1_11 = arith.addf %variance_sum_1_so_far_3, %variance_sum_1_filled_1.f64 {reduction_axes = [0 : index], reduction_type = "all"} : f64
      affine.store %variance_sum_1_11, %variance_sum_1_lanes_3.buffer[%i - %i.tile] : memref<32xf64>
    }
    %variance_sum_1_so_far_2_1 = affine.load %variance_sum_1_lanes_2.buffer[] : memref<f64>

    // variance
    %const_1.f64_1 = arith.extf %c1_f32 : f32 to f64
    %variance_sum_1_18 = arith.addf %variance_sum_1_so_far_2_1, %const_1.f64_1 : f64
    affine.store %variance_sum_1_18, %variance_sum_1_lanes_2.buffer[] : memref<f64>
  } {reduction}

  // mean: sum over i
  affine.for %j = 0 to 256 {
    affine.store %c0_f64, %mean_sum.buffer[%j] : memref<256xf64>
  }
  affine.for %i = 0 to min affine_map<()[s0] -> (32, s0)>()[%rows] {
    affine.for %j = 0 to 256 {
      %mean_sum.so_far = affine.load %mean_sum.buffer[%j] : memref<256xf64>
      %variance_sum_1_lanes = affine.load %variance_sum_1_lanes.buffer[%i, %j] : memref<32x256xf64>
      %mean_sum = arith.addf %variance_sum_1_lanes, %mean_sum.so_far {reduction_axes = [0 : index], reduction_type = "y"} : f64
      affine.store %mean_sum, %mean_sum.buffer[%j] : memref<256xf64>
    }
  } {reduction}

  // mean
  affine.for %j = 0 to 256 {
    %mean_sum = affine.load %mean_sum.buffer[%j] : memref<256xf64>
    %mean_size = arith.index_cast %rows : index to i64
    %mean_cast = arith.sitofp %mean_size : i64 to f32
    %mean_sum.f32 = arith.truncf %mean_sum : f64 to f32
    %mean_1 = arith.divf %mean_sum.f32, %mean_cast : f32
    affine.store %mean_1, %mean_1.buffer[%j] : memref<256xf32>
    affine.store %mean_1, %mean[%j] : memref<256xf32>
  }

  // variance
  affine.for %i = 0 to min affine_map<()[s0] -> (32, s0)>()[%rows] {
    %variance_sum_1_lanes_3 = affine.load %variance_sum_1_lanes_3.buffer[%i] : memref<32xf64>
    %variance_sum_1_lanes_3.f32 = arith.truncf %variance_sum_1_lanes_3 : f64 to f32
    %variance_sum_1_12 = arith.maximumf %variance_sum_1_lanes_3.f32, %c1_f32 : f32
    affine.store %variance_sum_1_12, %variance_sum_1_12.buffer[%i] : memref<32xf32>
  }

  // variance: sum over i
  affine.for %j = 0 to 256 {
    affine.store %c0_f64, %variance_sum_1_17.buffer[%j] : memref<256xf64>
  }
  affine.for %i = 0 to min affine_map<()[s0] -> (32, s0)>()[%rows] {
    affine.for %j = 0 to 256 {
      %variance_sum_1_17.so_far = affine.load %variance_sum_1_17.buffer[%j] : memref<256xf64>
      %variance_sum_1_lanes = affine.load %variance_sum_1_lanes.buffer[%i, %j] : memref<32x256xf64>
      %variance_sum_1_12 = affine.load %variance_sum_1_12.buffer[%i] : memref<32xf32>
      %mean_1 = affine.load %mean_1.buffer[%j] : memref<256xf32>
      %variance_sum_1_lanes_3 = affine.load %variance_sum_1_lanes_3.buffer[%i] : memref<32xf64>
      %variance_sum_1_lanes_1 = affine.load %variance_sum_1_lanes_1.buffer[%i, %j] : memref<32x256xf64>
      %variance_sum_1_lanes.f32 = arith.truncf %variance_sum_1_lanes : f64 to f32
      %variance_sum_1_13 = arith.divf %variance_sum_1_lanes.f32, %variance_sum_1_12 : f32
      %variance_sum_1_14 = arith.subf %variance_sum_1_13, %mean_1 : f32
      %variance_sum_1_lanes_3.f32 = arith.truncf %variance_sum_1_lanes_3 : f64 to f32
      %variance_sum_1_15 = arith.mulf %variance_sum_1_lanes_3.f32, %variance_sum_1_14 : f32
      %variance_sum_1_lanes_1.f32 = arith.truncf %variance_sum_1_lanes_1 : f64 to f32
      %variance_sum_1_16 = math.fma %variance_sum_1_15, %variance_sum_1_14, %variance_sum_1_lanes_1.f32 : f32
      %variance_sum_1_16.f64 = arith.extf %variance_sum_1_16 : f32 to f64
      %variance_sum_1_17 = arith.addf %variance_sum_1_16.f64, %variance_sum_1_17.so_far {reduction_axes = [0 : index], reduction_type = "y"} : f64
      affine.store %variance_sum_1_17, %variance_sum_1_17.buffer[%j] : memref<256xf64>
    }
  } {reduction}

  // variance
  affine.for %j = 0 to 256 {
    %variance_sum_1_17 = affine.load %variance_sum_1_17.buffer[%j] : memref<256xf64>

    // mean
    %mean_size = arith.index_cast %rows : index to i64
    %mean_cast = arith.sitofp %mean_size : i64 to f32

    // variance
    %variance_sub_1 = arith.subf %mean_cast, %c0_f32 : f32
    %variance_maximum = arith.maximumf %variance_sub_1, %c0_f32 : f32
    %variance_sum_1_17.f32 = arith.truncf %variance_sum_1_17 : f64 to f32
    %variance_1 = arith.divf %variance_sum_1_17.f32, %variance_maximum : f32
    affine.store %variance_1, %variance[%j] : memref<256xf32>
  }
  memref.dealloc %variance_sum_1_lanes.buffer : memref<32x256xf64>
  memref.dealloc %variance_sum_1_lanes_1.buffer : memref<32x256xf64>
  memref.dealloc %variance_sum_1_lanes_2.buffer : memref<f64>
  memref.dealloc %variance_sum_1_lanes_3.buffer : memref<32xf64>
  memref.dealloc %variance_sum_1_3.buffer : memref<32xf32>
  memref.dealloc %mean_sum.buffer : memref<256xf64>
  memref.dealloc %mean_1.buffer : memref<256xf32>
  memref.dealloc %variance_sum_1_12.buffer : memref<32xf32>
  memref.dealloc %variance_sum_1_17.buffer : memref<256xf64>
  return
}
