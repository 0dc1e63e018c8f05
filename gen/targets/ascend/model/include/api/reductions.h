// Reductions over a whole tensor, over each repeat and over each block.
#pragma once

#include "tensors.h"

namespace AscendC {

template <typename T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,
               int64_t count, ASCEND_MODEL_SITE) {
  ReduceAll({"ReduceSum", site}, ReduceType::SUM, ascend_model::Extent(count), dst.ref, {&src.ref},
            work.ref, false);
}

template <typename T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,
               ascend_model::Mask mask, int64_t repeats, int64_t src_repeat, ASCEND_MODEL_SITE) {
  ReduceAll({"ReduceSum", site}, ReduceType::SUM, {mask, repeats, true}, dst.ref,
            {&src.ref, 1, src_repeat}, work.ref, false);
}

template <typename T, bool isSetMask = true>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, ascend_model::Mask mask,
                    int64_t repeats, int64_t dst_repeat, int64_t src_block, int64_t src_repeat,
                    ASCEND_MODEL_SITE) {
  ascend_model::ReduceRepeats({"WholeReduceSum", site}, ReduceType::SUM, {mask, repeats, isSetMask},
                              {&dst.ref, 1, dst_repeat}, {&src.ref, src_block, src_repeat},
                              ReduceOrder::ORDER_ONLY_VALUE);
}

#define ASCEND_MODEL_EXTREME(Name, type)                                                          \
  template <typename T>                                                                           \
  void Reduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                         \
                    const LocalTensor<T>& work, int64_t count, bool with_index = false,           \
                    ASCEND_MODEL_SITE) {                                                          \
    ReduceAll({"Reduce" #Name, site}, type, ascend_model::Extent(count), dst.ref, {&src.ref},     \
              work.ref, with_index);                                                              \
  }                                                                                               \
  template <typename T>                                                                           \
  void Reduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                         \
                    const LocalTensor<T>& work, ascend_model::Mask mask, int64_t repeats,         \
                    int64_t src_repeat, bool with_index = false, ASCEND_MODEL_SITE) {             \
    ReduceAll({"Reduce" #Name, site}, type, {mask, repeats, true}, dst.ref,                       \
              {&src.ref, 1, src_repeat}, work.ref, with_index);                                   \
  }                                                                                               \
  template <typename T, bool isSetMask = true>                                                    \
  void WholeReduce##Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                    \
                         ascend_model::Mask mask, int64_t repeats, int64_t dst_repeat,            \
                         int64_t src_block, int64_t src_repeat,                                   \
                         ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, ASCEND_MODEL_SITE) { \
    ascend_model::ReduceRepeats({"WholeReduce" #Name, site}, type, {mask, repeats, isSetMask},    \
                                {&dst.ref, 1, dst_repeat}, {&src.ref, src_block, src_repeat},     \
                                order);                                                           \
  }

// Unlike every other instruction, these take the repeats before the mask.
#define ASCEND_MODEL_BLOCK_REDUCE(Name, type)                                                   \
  template <typename T, bool isSetMask = true>                                                  \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats,              \
            ascend_model::Mask mask, int64_t dst_repeat, int64_t src_block, int64_t src_repeat, \
            ASCEND_MODEL_SITE) {                                                                \
    ascend_model::ReduceBlocks({#Name, site}, type, {mask, repeats, isSetMask},                 \
                               {&dst.ref, 1, dst_repeat}, {&src.ref, src_block, src_repeat});   \
  }

ASCEND_MODEL_EXTREME(Max, ReduceType::MAX)
ASCEND_MODEL_EXTREME(Min, ReduceType::MIN)
ASCEND_MODEL_BLOCK_REDUCE(BlockReduceSum, ReduceType::SUM)
ASCEND_MODEL_BLOCK_REDUCE(BlockReduceMax, ReduceType::MAX)
ASCEND_MODEL_BLOCK_REDUCE(BlockReduceMin, ReduceType::MIN)
#undef ASCEND_MODEL_EXTREME
#undef ASCEND_MODEL_BLOCK_REDUCE

// The names that WholeReduce* and BlockReduce* have from CANN 9.1 on.

template <ReduceType type, typename T, typename U = T, bool isSetMask = true>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<T>& src, ascend_model::Mask mask,
                  int64_t repeats, int64_t dst_repeat, int64_t src_block, int64_t src_repeat,
                  ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, ASCEND_MODEL_SITE) {
  ascend_model::ReduceRepeats({"ReduceRepeat", site}, type, {mask, repeats, isSetMask},
                              {&dst.ref, 1, dst_repeat}, {&src.ref, src_block, src_repeat},
                              type == ReduceType::SUM ? ReduceOrder::ORDER_ONLY_VALUE : order);
}

template <ReduceType type, typename T, typename U = T, bool isSetMask = true>
void ReduceDataBlock(const LocalTensor<T>& dst, const LocalTensor<T>& src, ascend_model::Mask mask,
                     int64_t repeats, int64_t dst_repeat, int64_t src_block, int64_t src_repeat,
                     ASCEND_MODEL_SITE) {
  ascend_model::ReduceBlocks({"ReduceDataBlock", site}, type, {mask, repeats, isSetMask},
                             {&dst.ref, 1, dst_repeat}, {&src.ref, src_block, src_repeat});
}

}  // namespace AscendC
