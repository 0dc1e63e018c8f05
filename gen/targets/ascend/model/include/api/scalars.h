// Element types. The scalar unit does no 16-bit float arithmetic, so neither do these classes.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace ascend_model {

uint16_t FloatToHalf(float value);
float HalfToFloat(uint16_t bits);
uint16_t FloatToBfloat(float value);
float BfloatToFloat(uint16_t bits);

}  // namespace ascend_model

class half {
 public:
  half() = default;
  half(float value) : bits_(ascend_model::FloatToHalf(value)) {}
  operator float() const { return ascend_model::HalfToFloat(bits_); }

 private:
  uint16_t bits_;
};

// Convert to float first.
half operator+(half, half) = delete;
half operator-(half, half) = delete;
half operator*(half, half) = delete;
half operator/(half, half) = delete;
bool operator<(half, half) = delete;
bool operator>(half, half) = delete;
bool operator<=(half, half) = delete;
bool operator>=(half, half) = delete;
bool operator==(half, half) = delete;
bool operator!=(half, half) = delete;

// No cast reads a bfloat16_t: use AscendC::ToFloat.
class bfloat16_t {
 public:
  bfloat16_t() = default;
  bfloat16_t(float value) : bits_(ascend_model::FloatToBfloat(value)) {}

 private:
  uint16_t bits_;
};

namespace ascend_model {

enum DType : uint8_t { kI8, kU8, kI16, kU16, kI32, kU32, kI64, kU64, kF16, kBF16, kF32, kBool };

// Left undefined for types that no instruction takes, such as double.
template <typename T>
struct Element;

#define ASCEND_MODEL_ELEMENT(type, tag) \
  template <>                           \
  struct Element<type> {                \
    static constexpr DType kType = tag; \
  }
ASCEND_MODEL_ELEMENT(int8_t, kI8);
ASCEND_MODEL_ELEMENT(uint8_t, kU8);
ASCEND_MODEL_ELEMENT(int16_t, kI16);
ASCEND_MODEL_ELEMENT(uint16_t, kU16);
ASCEND_MODEL_ELEMENT(int32_t, kI32);
ASCEND_MODEL_ELEMENT(uint32_t, kU32);
ASCEND_MODEL_ELEMENT(int64_t, kI64);
ASCEND_MODEL_ELEMENT(uint64_t, kU64);
ASCEND_MODEL_ELEMENT(half, kF16);
ASCEND_MODEL_ELEMENT(bfloat16_t, kBF16);
ASCEND_MODEL_ELEMENT(float, kF32);
ASCEND_MODEL_ELEMENT(bool, kBool);
#undef ASCEND_MODEL_ELEMENT

template <typename T>
uint64_t ToBits(const T& value) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <typename T>
T FromBits(uint64_t bits) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

}  // namespace ascend_model

namespace AscendC {

inline float ToFloat(const bfloat16_t& value) {
  return ascend_model::BfloatToFloat(static_cast<uint16_t>(ascend_model::ToBits(value)));
}
inline bfloat16_t ToBfloat16(const float& value) { return value; }

constexpr int32_t DivCeil(int32_t a, int32_t b) { return (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return Ceil(a, b) * b; }

namespace Std {
template <typename T>
constexpr T min(const T a, const T b) {
  return a < b ? a : b;
}
template <typename T>
constexpr T max(const T a, const T b) {
  return a > b ? a : b;
}
}  // namespace Std

}  // namespace AscendC
