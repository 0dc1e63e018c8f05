// The cube unit: global memory to L1, L1 to L0A and L0B, the product into L0C, and out again.
#pragma once

#include "tensors.h"

namespace AscendC {

struct Nd2NzParams {
  Nd2NzParams() {}
  Nd2NzParams(uint16_t matrices, uint16_t rows, uint16_t columns, uint16_t src_matrix,
              uint16_t src_row, uint16_t dst_column_block, uint16_t dst_row, uint16_t dst_matrix)
      : ndNum(matrices),
        nValue(rows),
        dValue(columns),
        srcNdMatrixStride(src_matrix),
        srcDValue(src_row),
        dstNzC0Stride(dst_column_block),
        dstNzNStride(dst_row),
        dstNzMatrixStride(dst_matrix) {}
  uint16_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
  uint16_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
};

struct LoadData2DParams {
  LoadData2DParams() {}
  LoadData2DParams(uint16_t start, uint8_t repeats, uint16_t src_stride, uint8_t stream,
                   uint16_t dst_gap, bool transpose, uint8_t mode)
      : startIndex(start),
        repeatTimes(repeats),
        srcStride(src_stride),
        sid(stream),
        dstGap(dst_gap),
        ifTranspose(transpose),
        addrMode(mode) {}
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0;
  uint8_t sid = 0;
  uint16_t dstGap = 0;
  bool ifTranspose = false;
  uint8_t addrMode = 0;
};
using LoadData2dParams = LoadData2DParams;

struct LoadData2dTransposeParams {
  LoadData2dTransposeParams() {}
  LoadData2dTransposeParams(uint16_t start, uint8_t repeats, uint16_t src_stride, uint16_t dst_gap,
                            uint16_t fractal_gap, uint8_t mode = 0)
      : startIndex(start),
        repeatTimes(repeats),
        srcStride(src_stride),
        dstGap(dst_gap),
        dstFracGap(fractal_gap),
        addrMode(mode) {}
  uint16_t startIndex = 0;
  uint8_t repeatTimes = 0;
  uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0;
  uint8_t addrMode = 0;
};

template <typename T>
struct InitConstValueParams {
  InitConstValueParams() {}
  InitConstValueParams(uint16_t repeats, uint16_t blocks, uint16_t gap, T value)
      : repeatTimes(repeats), blockNum(blocks), dstGap(gap), initValue(value) {}
  uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0;
  T initValue = 0;
};

struct MmadParams {
  MmadParams() {}
  MmadParams(uint16_t rows, uint16_t columns, uint16_t depth, uint8_t unit_flag, bool from_bias,
             bool from_zero)
      : m(rows),
        n(columns),
        k(depth),
        unitFlag(unit_flag),
        cmatrixSource(from_bias),
        cmatrixInitVal(from_zero) {}
  uint16_t m = 0, n = 0, k = 0;
  uint8_t unitFlag = 0;
  bool kDirectionAlign = false, cmatrixSource = false, cmatrixInitVal = true;
};

struct FixpipeParamsV220 {
  FixpipeParamsV220() {}
  FixpipeParamsV220(uint16_t columns, uint16_t rows, uint16_t src_stride, uint32_t dst_stride,
                    bool relu)
      : nSize(columns), mSize(rows), srcStride(src_stride), dstStride(dst_stride), reluEn(relu) {}
  uint16_t nSize = 0, mSize = 0, srcStride = 0;
  uint32_t dstStride = 0;
  QuantMode_t quantPre = NoQuant;
  uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
  bool reluEn = false;
  uint8_t unitFlag = 0;
};

}  // namespace AscendC

namespace ascend_model {

// Counts are in squares if `transposed`, and else in fractals. Gaps are always in fractals.
struct FractalMove {
  int64_t start, repeats, source_stride, gap, fractal_gap;
  bool transposed;
};

void CopyToFractals(Call call, const LocalRef& dst, const GlobalRef& src,
                    const AscendC::Nd2NzParams& params);
void MoveFractals(Call call, const LocalRef& dst, const LocalRef& src, const FractalMove& move,
                  bool any_type);
void FillBlocks(Call call, const LocalRef& dst, int64_t repeats, int64_t blocks, int64_t gap,
                uint64_t bits);
void Multiply(Call call, const LocalRef& c, const LocalRef& a, const LocalRef& b,
              const AscendC::MmadParams& params);
void CopyProductOut(Call call, const GlobalRef& dst, const LocalRef& src,
                    const AscendC::FixpipeParamsV220& params);

}  // namespace ascend_model

namespace AscendC {

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params,
              ASCEND_MODEL_SITE) {
  CopyToFractals({"DataCopy", site}, dst.ref, src.ref, params);
}

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& params,
              ASCEND_MODEL_SITE) {
  MoveFractals({"LoadData", site}, dst.ref, src.ref,
               {params.startIndex, params.repeatTimes, params.srcStride, params.dstGap, 0,
                params.ifTranspose},
               false);
}

template <typename T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& params, ASCEND_MODEL_SITE) {
  MoveFractals({"LoadDataWithTranspose", site}, dst.ref, src.ref,
               {params.startIndex, params.repeatTimes, params.srcStride, params.dstGap,
                params.dstFracGap, true},
               true);
}

template <typename T>
void InitConstValue(const LocalTensor<T>& dst,
                    const InitConstValueParams<typename LocalTensor<T>::PrimType>& params,
                    ASCEND_MODEL_SITE) {
  FillBlocks({"InitConstValue", site}, dst.ref, params.repeatTimes, params.blockNum, params.dstGap,
             ascend_model::ToBits(params.initValue));
}

// The name that InitConstValue has from CANN 9.1 on.
template <typename T>
void Fill(const LocalTensor<T>& dst,
          const InitConstValueParams<typename LocalTensor<T>::PrimType>& params,
          ASCEND_MODEL_SITE) {
  InitConstValue(dst, params, site);
}

template <typename T, typename U, typename S>
void Mmad(const LocalTensor<T>& c, const LocalTensor<U>& a, const LocalTensor<S>& b,
          const MmadParams& params, ASCEND_MODEL_SITE) {
  Multiply({"Mmad", site}, c.ref, a.ref, b.ref, params);
}

template <typename T, typename U>
void Fixpipe(const GlobalTensor<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& params,
             ASCEND_MODEL_SITE) {
  CopyProductOut({"Fixpipe", site}, dst.ref, src.ref, params);
}

}  // namespace AscendC
