// Elements in memory, widened to float or int64_t for computing and narrowed back.
#pragma once

#include "chip.h"

namespace ascend_model {

void Load(DType dtype, const uint8_t* from, int count, float* to);
void Load(DType dtype, const uint8_t* from, int count, int64_t* to);
// Rounds to nearest, ties to even.
void Store(DType dtype, const float* from, int count, uint8_t* to);
// Wraps around.
void Store(DType dtype, const int64_t* from, int count, uint8_t* to);

template <typename Wide>
Wide Widen(DType dtype, uint64_t bits) {
  Wide value;
  Load(dtype, reinterpret_cast<const uint8_t*>(&bits), 1, &value);
  return value;
}

// A NaN operand wins.
template <typename Wide>
Wide Larger(Wide a, Wide b) {
  return a > b || a != a ? a : b;
}

template <typename Wide>
Wide Smaller(Wide a, Wide b) {
  return a < b || a != a ? a : b;
}

}  // namespace ascend_model
