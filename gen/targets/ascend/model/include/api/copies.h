// DataCopy and DataCopyPad.
#pragma once

#include "tensors.h"

namespace AscendC {

struct DataCopyParams {
  DataCopyParams() {}
  DataCopyParams(uint16_t count, uint16_t length, uint16_t src_gap, uint16_t dst_gap)
      : blockCount(count), blockLen(length), srcGap(src_gap), dstGap(dst_gap) {}
  uint16_t blockCount = 1;
  uint16_t blockLen = 0;
  union {
    uint16_t srcGap = 0;
    uint16_t srcStride;
  };
  union {
    uint16_t dstGap = 0;
    uint16_t dstStride;
  };
};

struct DataCopyExtParams {
  DataCopyExtParams() {}
  DataCopyExtParams(uint16_t count, uint32_t length, uint32_t src_gap, uint32_t dst_gap,
                    uint32_t reserved)
      : blockCount(count),
        blockLen(length),
        srcStride(src_gap),
        dstStride(dst_gap),
        rsv(reserved) {}
  uint16_t blockCount = 1;
  uint32_t blockLen = 0;
  uint32_t srcStride = 0;
  uint32_t dstStride = 0;
  uint32_t rsv = 0;
};

template <typename T>
struct DataCopyPadExtParams {
  DataCopyPadExtParams() {}
  DataCopyPadExtParams(bool is_pad, uint8_t left, uint8_t right, T value)
      : isPad(is_pad), leftPadding(left), rightPadding(right), paddingValue(value) {}
  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  T paddingValue = 0;
};

struct DataCopyPadParams {
  DataCopyPadParams() {}
  DataCopyPadParams(bool is_pad, uint8_t left, uint8_t right, uint64_t value)
      : isPad(is_pad), leftPadding(left), rightPadding(right), paddingValue(value) {}
  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  uint64_t paddingValue = 0;
};

}  // namespace AscendC

namespace ascend_model {

inline Rows OneRow(int64_t elements) { return {Rows::kElementsRoundedDown, 1, elements, 0, 0}; }

template <typename Params>
Rows RowsOf(Rows::Unit unit, const Params& params) {
  return {unit, params.blockCount, params.blockLen, params.srcStride, params.dstStride};
}

template <typename Params>
Padding PaddingOf(const Params& pad) {
  return {pad.isPad, pad.leftPadding, pad.rightPadding, ToBits(pad.paddingValue)};
}

}  // namespace ascend_model

namespace AscendC {

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, int64_t count,
              ASCEND_MODEL_SITE) {
  CopyIn({"DataCopy", site}, dst.ref, src.ref, ascend_model::OneRow(count), {});
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,
              ASCEND_MODEL_SITE) {
  CopyOut({"DataCopy", site}, dst.ref, src.ref, ascend_model::OneRow(count));
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,
              ASCEND_MODEL_SITE) {
  CopyLocal({"DataCopy", site}, dst.ref, src.ref, ascend_model::OneRow(count));
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params,
              ASCEND_MODEL_SITE) {
  CopyIn({"DataCopy", site}, dst.ref, src.ref, RowsOf(ascend_model::Rows::kBlocks, params), {});
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params,
              ASCEND_MODEL_SITE) {
  CopyOut({"DataCopy", site}, dst.ref, src.ref, RowsOf(ascend_model::Rows::kBlocks, params));
}

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params,
              ASCEND_MODEL_SITE) {
  CopyLocal({"DataCopy", site}, dst.ref, src.ref, RowsOf(ascend_model::Rows::kBlocks, params));
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
                 const DataCopyExtParams& params, const DataCopyPadExtParams<T>& pad,
                 ASCEND_MODEL_SITE) {
  CopyIn({"DataCopyPad", site}, dst.ref, src.ref, RowsOf(ascend_model::Rows::kBytes, params),
         ascend_model::PaddingOf(pad));
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
                 const DataCopyParams& params, const DataCopyPadParams& pad, ASCEND_MODEL_SITE) {
  CopyIn({"DataCopyPad", site}, dst.ref, src.ref, RowsOf(ascend_model::Rows::kBytes, params),
         ascend_model::PaddingOf(pad));
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src,
                 const DataCopyExtParams& params, ASCEND_MODEL_SITE) {
  CopyOut({"DataCopyPad", site}, dst.ref, src.ref, RowsOf(ascend_model::Rows::kBytes, params));
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src,
                 const DataCopyParams& params, ASCEND_MODEL_SITE) {
  CopyOut({"DataCopyPad", site}, dst.ref, src.ref, RowsOf(ascend_model::Rows::kBytes, params));
}

template <typename T, TPosition position = TPosition::VECIN>
void SetPadValue(T value) {
  ascend_model::SetPaddingRegister(ascend_model::ToBits(value));
}

}  // namespace AscendC
