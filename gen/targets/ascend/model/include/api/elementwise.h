// Vector instructions that work lane by lane, each in a counted and a mask-and-repeat form.
#pragma once

#include "tensors.h"

namespace AscendC {

struct UnaryRepeatParams {
  UnaryRepeatParams() {}
  UnaryRepeatParams(uint16_t dst_block, uint16_t src_block, uint8_t dst_repeat, uint8_t src_repeat)
      : dstBlkStride(dst_block),
        srcBlkStride(src_block),
        dstRepStride(dst_repeat),
        srcRepStride(src_repeat) {}
  uint16_t dstBlkStride = DEFAULT_BLK_STRIDE;
  uint16_t srcBlkStride = DEFAULT_BLK_STRIDE;
  uint8_t dstRepStride = DEFAULT_REPEAT_STRIDE;
  uint8_t srcRepStride = DEFAULT_REPEAT_STRIDE;
};

struct BinaryRepeatParams {
  BinaryRepeatParams() {}
  BinaryRepeatParams(uint8_t dst_block, uint8_t src0_block, uint8_t src1_block, uint8_t dst_repeat,
                     uint8_t src0_repeat, uint8_t src1_repeat)
      : dstBlkStride(dst_block),
        src0BlkStride(src0_block),
        src1BlkStride(src1_block),
        dstRepStride(dst_repeat),
        src0RepStride(src0_repeat),
        src1RepStride(src1_repeat) {}
  uint8_t dstBlkStride = DEFAULT_BLK_STRIDE;
  uint8_t src0BlkStride = DEFAULT_BLK_STRIDE;
  uint8_t src1BlkStride = DEFAULT_BLK_STRIDE;
  uint8_t dstRepStride = DEFAULT_REPEAT_STRIDE;
  uint8_t src0RepStride = DEFAULT_REPEAT_STRIDE;
  uint8_t src1RepStride = DEFAULT_REPEAT_STRIDE;
};

inline void SetMaskCount() { ascend_model::SetMaskMode(MaskMode::COUNTER); }
inline void SetMaskNorm() { ascend_model::SetMaskMode(MaskMode::NORMAL); }

template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(const uint64_t high, const uint64_t low, ASCEND_MODEL_SITE) {
  const uint64_t bits[2] = {low, high};
  ascend_model::SetMaskRegister({"SetVectorMask", site}, bits);
}

template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t length, ASCEND_MODEL_SITE) {
  if (mode == MaskMode::COUNTER) return SetVectorMask<T, mode>(0, length, site);
  ascend_model::SetMaskRegister({"SetVectorMask", site}, static_cast<uint64_t>(length));
}

inline void ResetMask(ASCEND_MODEL_SITE) { SetVectorMask<half>(~uint64_t{0}, ~uint64_t{0}, site); }
inline void SetDeqScale(half scale) { ascend_model::SetDequantScale(scale); }

#define ASCEND_MODEL_REPEATS ascend_model::Mask mask, int64_t repeats
#define ASCEND_MODEL_STRIDED(tensor, role) \
  {&tensor.ref, strides.role##BlkStride, strides.role##RepStride}

#define ASCEND_MODEL_BINARY(Name)                                                         \
  template <typename T>                                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b,  \
            int64_t count, ASCEND_MODEL_SITE) {                                           \
    Elementwise({#Name, site}, ascend_model::VectorOp::Name, ascend_model::Extent(count), \
                {&dst.ref}, {&a.ref}, {&b.ref}, 0);                                       \
  }                                                                                       \
  template <typename T, bool isSetMask = true>                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b,  \
            ASCEND_MODEL_REPEATS, const BinaryRepeatParams& strides, ASCEND_MODEL_SITE) { \
    Elementwise({#Name, site}, ascend_model::VectorOp::Name, {mask, repeats, isSetMask},  \
                ASCEND_MODEL_STRIDED(dst, dst), ASCEND_MODEL_STRIDED(a, src0),            \
                ASCEND_MODEL_STRIDED(b, src1), 0);                                        \
  }

#define ASCEND_MODEL_WITH_SCALAR(Name)                                                            \
  template <typename T, bool isSetMask = true>                                                    \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar, int64_t count, \
            ASCEND_MODEL_SITE) {                                                                  \
    Elementwise({#Name, site}, ascend_model::VectorOp::Name, ascend_model::Extent(count),         \
                {&dst.ref}, {&src.ref}, {}, ascend_model::ToBits(scalar));                        \
  }                                                                                               \
  template <typename T, bool isSetMask = true>                                                    \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar,                \
            ASCEND_MODEL_REPEATS, const UnaryRepeatParams& strides, ASCEND_MODEL_SITE) {          \
    Elementwise({#Name, site}, ascend_model::VectorOp::Name, {mask, repeats, isSetMask},          \
                ASCEND_MODEL_STRIDED(dst, dst), ASCEND_MODEL_STRIDED(src, src), {},               \
                ascend_model::ToBits(scalar));                                                    \
  }

#define ASCEND_MODEL_UNARY(Name)                                                          \
  template <typename T>                                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,          \
            ASCEND_MODEL_SITE) {                                                          \
    Elementwise({#Name, site}, ascend_model::VectorOp::Name, ascend_model::Extent(count), \
                {&dst.ref}, {&src.ref}, {}, 0);                                           \
  }                                                                                       \
  template <typename T, bool isSetMask = true>                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, ASCEND_MODEL_REPEATS,   \
            const UnaryRepeatParams& strides, ASCEND_MODEL_SITE) {                        \
    Elementwise({#Name, site}, ascend_model::VectorOp::Name, {mask, repeats, isSetMask},  \
                ASCEND_MODEL_STRIDED(dst, dst), ASCEND_MODEL_STRIDED(src, src), {}, 0);   \
  }

#define ASCEND_MODEL_COMPARE_SCALAR(Name)                                                         \
  template <typename T, typename U>                                                               \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, const T scalar, CMPMODE mode,   \
            int64_t count, ASCEND_MODEL_SITE) {                                                   \
    CompareLanes({#Name, site}, mode, ascend_model::Extent(count), dst.ref, {&src.ref}, {},       \
                 ascend_model::ToBits(scalar));                                                   \
  }                                                                                               \
  template <typename T, typename U, bool isSetMask = true>                                        \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, const T scalar, CMPMODE mode,   \
            ASCEND_MODEL_REPEATS, const UnaryRepeatParams& strides, ASCEND_MODEL_SITE) {          \
    ascend_model::CompareLanes({#Name, site}, mode, {mask, repeats, isSetMask}, dst.ref,          \
                               ASCEND_MODEL_STRIDED(src, src), {}, ascend_model::ToBits(scalar)); \
  }

ASCEND_MODEL_BINARY(Add)
ASCEND_MODEL_BINARY(Sub)
ASCEND_MODEL_BINARY(Mul)
ASCEND_MODEL_BINARY(Div)
ASCEND_MODEL_BINARY(Max)
ASCEND_MODEL_BINARY(Min)
ASCEND_MODEL_BINARY(And)
ASCEND_MODEL_BINARY(Or)
ASCEND_MODEL_BINARY(FusedMulAdd)
ASCEND_MODEL_BINARY(MulAddDst)
ASCEND_MODEL_WITH_SCALAR(Adds)
ASCEND_MODEL_WITH_SCALAR(Muls)
ASCEND_MODEL_WITH_SCALAR(Maxs)
ASCEND_MODEL_WITH_SCALAR(Mins)
ASCEND_MODEL_WITH_SCALAR(LeakyRelu)
ASCEND_MODEL_WITH_SCALAR(Axpy)
ASCEND_MODEL_WITH_SCALAR(ShiftLeft)
ASCEND_MODEL_WITH_SCALAR(ShiftRight)
ASCEND_MODEL_UNARY(Exp)
ASCEND_MODEL_UNARY(Ln)
ASCEND_MODEL_UNARY(Sqrt)
ASCEND_MODEL_UNARY(Rsqrt)
ASCEND_MODEL_UNARY(Reciprocal)
ASCEND_MODEL_UNARY(Abs)
ASCEND_MODEL_UNARY(Relu)
ASCEND_MODEL_UNARY(Not)
ASCEND_MODEL_COMPARE_SCALAR(CompareScalar)
ASCEND_MODEL_COMPARE_SCALAR(Compares)

template <typename T, bool isSetMask = true>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar,
                ASCEND_MODEL_REPEATS, const UnaryRepeatParams& strides, bool round,
                ASCEND_MODEL_SITE) {
  using ascend_model::VectorOp;
  Elementwise({"ShiftRight", site}, round ? VectorOp::RoundedShiftRight : VectorOp::ShiftRight,
              {mask, repeats, isSetMask}, ASCEND_MODEL_STRIDED(dst, dst),
              ASCEND_MODEL_STRIDED(src, src), {}, ascend_model::ToBits(scalar));
}

template <typename T>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, int64_t count, ASCEND_MODEL_SITE) {
  Elementwise({"Duplicate", site}, ascend_model::VectorOp::Duplicate, ascend_model::Extent(count),
              {&dst.ref}, {}, {}, ascend_model::ToBits(scalar));
}

template <typename T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, ASCEND_MODEL_REPEATS,
               int64_t block_stride, int64_t repeat_stride, ASCEND_MODEL_SITE) {
  Elementwise({"Duplicate", site}, ascend_model::VectorOp::Duplicate, {mask, repeats, isSetMask},
              {&dst.ref, block_stride, repeat_stride}, {}, {}, ascend_model::ToBits(scalar));
}

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, int64_t count,
          ASCEND_MODEL_SITE) {
  Convert({"Cast", site}, mode, ascend_model::Extent(count), {&dst.ref}, {&src.ref});
}

template <typename T, typename U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode,
          ASCEND_MODEL_REPEATS, const UnaryRepeatParams& strides, ASCEND_MODEL_SITE) {
  ascend_model::Convert({"Cast", site}, mode, {mask, repeats, isSetMask},
                        ASCEND_MODEL_STRIDED(dst, dst), ASCEND_MODEL_STRIDED(src, src));
}

template <typename T, typename U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b,
             CMPMODE mode, int64_t count, ASCEND_MODEL_SITE) {
  CompareLanes({"Compare", site}, mode, ascend_model::Extent(count), dst.ref, {&a.ref}, {&b.ref},
               0);
}

template <typename T, typename U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b,
             CMPMODE mode, ASCEND_MODEL_REPEATS, const BinaryRepeatParams& strides,
             ASCEND_MODEL_SITE) {
  CompareLanes({"Compare", site}, mode, {mask, repeats, isSetMask}, dst.ref,
               ASCEND_MODEL_STRIDED(a, src0), ASCEND_MODEL_STRIDED(b, src1), 0);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, int64_t count, ASCEND_MODEL_SITE) {
  SelectLanes({"Select", site}, mode, ascend_model::Extent(count), {&dst.ref}, bits.ref, {&a.ref},
              {&b.ref}, 0);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, T b,
            SELMODE mode, int64_t count, ASCEND_MODEL_SITE) {
  SelectLanes({"Select", site}, mode, ascend_model::Extent(count), {&dst.ref}, bits.ref, {&a.ref},
              {}, ascend_model::ToBits(b));
}

template <typename T, typename U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, ASCEND_MODEL_REPEATS,
            const BinaryRepeatParams& strides, ASCEND_MODEL_SITE) {
  SelectLanes({"Select", site}, mode, {mask, repeats, isSetMask}, ASCEND_MODEL_STRIDED(dst, dst),
              bits.ref, ASCEND_MODEL_STRIDED(a, src0), ASCEND_MODEL_STRIDED(b, src1), 0);
}

template <typename T, typename U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, T b,
            SELMODE mode, ASCEND_MODEL_REPEATS, const BinaryRepeatParams& strides,
            ASCEND_MODEL_SITE) {
  SelectLanes({"Select", site}, mode, {mask, repeats, isSetMask}, ASCEND_MODEL_STRIDED(dst, dst),
              bits.ref, ASCEND_MODEL_STRIDED(a, src0), {}, ascend_model::ToBits(b));
}

#undef ASCEND_MODEL_BINARY
#undef ASCEND_MODEL_WITH_SCALAR
#undef ASCEND_MODEL_UNARY
#undef ASCEND_MODEL_COMPARE_SCALAR
#undef ASCEND_MODEL_STRIDED
#undef ASCEND_MODEL_REPEATS

}  // namespace AscendC
