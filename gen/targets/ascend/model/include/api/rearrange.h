// Vector instructions that move elements between lanes, or number them.
#pragma once

#include "tensors.h"

namespace AscendC {

struct BrcbRepeatParams {
  BrcbRepeatParams() {}
  BrcbRepeatParams(uint16_t dst_block, uint16_t dst_repeat)
      : dstBlkStride(dst_block), dstRepStride(dst_repeat) {}
  uint16_t dstBlkStride = DEFAULT_BLK_STRIDE;
  uint16_t dstRepStride = DEFAULT_REPEAT_STRIDE;
};

struct TransDataTo5HDParams {
  TransDataTo5HDParams() {}
  TransDataTo5HDParams(bool dst_high, bool src_high, uint8_t repeats, uint16_t dst_repeat,
                       uint16_t src_repeat)
      : dstHighHalf(dst_high),
        srcHighHalf(src_high),
        repeatTimes(repeats),
        dstRepStride(dst_repeat),
        srcRepStride(src_repeat) {}
  bool dstHighHalf = false;
  bool srcHighHalf = false;
  uint8_t repeatTimes = 1;
  uint16_t dstRepStride = 0;
  uint16_t srcRepStride = 0;
};

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats,
          const BrcbRepeatParams& strides, ASCEND_MODEL_SITE) {
  BroadcastBlocks({"Brcb", site}, repeats, {&dst.ref, strides.dstBlkStride, strides.dstRepStride},
                  src.ref);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, int64_t count, ASCEND_MODEL_SITE) {
  GatherElements({"Gather", site}, ascend_model::Extent(count), {&dst.ref}, src.ref, offsets.ref,
                 base);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, ascend_model::Mask mask,
            int64_t repeats, int64_t dst_repeat, ASCEND_MODEL_SITE) {
  GatherElements({"Gather", site}, {mask, repeats, true}, {&dst.ref, 1, dst_repeat}, src.ref,
                 offsets.ref, base);
}

template <typename T>
void CreateVecIndex(LocalTensor<T> dst, const T& first, int64_t count, ASCEND_MODEL_SITE) {
  CountUp({"CreateVecIndex", site}, ascend_model::Extent(count), {&dst.ref},
          ascend_model::ToBits(first));
}

template <typename T>
void CreateVecIndex(LocalTensor<T>& dst, const T& first, ascend_model::Mask mask, int64_t repeats,
                    int64_t dst_block, int64_t dst_repeat, ASCEND_MODEL_SITE) {
  ascend_model::CountUp({"CreateVecIndex", site}, {mask, repeats, true},
                        {&dst.ref, dst_block, dst_repeat}, ascend_model::ToBits(first));
}

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, ASCEND_MODEL_SITE) {
  TransposeTile({"Transpose", site}, dst.ref, src.ref);
}

template <typename T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[NCHW_CONV_ADDR_LIST_SIZE],
                    const LocalTensor<T> (&src)[NCHW_CONV_ADDR_LIST_SIZE],
                    const TransDataTo5HDParams& params, ASCEND_MODEL_SITE) {
  ascend_model::BlockList to{{}, params.dstRepStride, params.dstHighHalf};
  ascend_model::BlockList from{{}, params.srcRepStride, params.srcHighHalf};
  for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) {
    to.blocks[i] = dst[i].ref;
    from.blocks[i] = src[i].ref;
  }
  TransposeBlocks({"TransDataTo5HD", site}, params.repeatTimes, to, from);
}

template <typename T>
void TransDataTo5HD(uint64_t dst[NCHW_CONV_ADDR_LIST_SIZE], uint64_t src[NCHW_CONV_ADDR_LIST_SIZE],
                    const TransDataTo5HDParams& params, ASCEND_MODEL_SITE) {
  LocalTensor<T> to[NCHW_CONV_ADDR_LIST_SIZE], from[NCHW_CONV_ADDR_LIST_SIZE];
  for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) {
    to[i].ref = TensorAtAddress(dst[i], ascend_model::Element<T>::kType);
    from[i].ref = TensorAtAddress(src[i], ascend_model::Element<T>::kType);
  }
  TransDataTo5HD(to, from, params, site);
}

}  // namespace AscendC
