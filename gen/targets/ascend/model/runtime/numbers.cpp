#include "numbers.h"

#include <cstring>

namespace ascend_model {
namespace {

constexpr uint32_t kFloatInfinity = 0x7f800000;

template <typename Stored, typename Wide, typename Function>
void LoadAs(const uint8_t* from, int count, Wide* to, Function widen) {
  for (int i = 0; i < count; ++i) {
    Stored value;
    memcpy(&value, from + i * sizeof value, sizeof value);
    to[i] = widen(value);
  }
}

template <typename Stored, typename Wide, typename Function>
void StoreAs(const Wide* from, int count, uint8_t* to, Function narrow) {
  for (int i = 0; i < count; ++i) {
    const Stored value = narrow(from[i]);
    memcpy(to + i * sizeof value, &value, sizeof value);
  }
}

constexpr auto kUnchanged = [](auto value) { return value; };

}  // namespace

float BfloatToFloat(uint16_t bits) { return FromBits<float>(uint32_t{bits} << 16); }

uint16_t FloatToBfloat(float value) {
  const uint32_t bits = ToBits(value);
  if (value != value) return bits >> 16 | 0x40;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

float HalfToFloat(uint16_t bits) {
  const uint32_t sign = uint32_t{bits} >> 15 << 31, magnitude = bits & 0x7fff;
  if (magnitude >= 0x7c00) return FromBits<float>(sign | kFloatInfinity | magnitude << 13);
  if (magnitude < 0x400) return FromBits<float>(sign | ToBits(magnitude * 0x1p-24f));
  return FromBits<float>(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

uint16_t FloatToHalf(float value) {
  const uint32_t sign = ToBits(value) >> 31 << 15, bits = ToBits(value) & 0x7fffffff;
  const float magnitude = FromBits<float>(bits);
  if (bits > kFloatInfinity) return sign | 0x7e00;
  if (magnitude >= 65520.0f) return sign | 0x7c00;
  // Floats near 0.5 are spaced as subnormal halves are, so the addition does the rounding.
  if (magnitude < 0x1p-14f) return sign | (ToBits(magnitude + 0.5f) - ToBits(0.5f));
  return sign | (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}

void Load(DType dtype, const uint8_t* from, int count, float* to) {
  if (dtype == kF16) return LoadAs<uint16_t>(from, count, to, HalfToFloat);
  if (dtype == kBF16) return LoadAs<uint16_t>(from, count, to, BfloatToFloat);
  memcpy(to, from, count * sizeof(float));
}

void Store(DType dtype, const float* from, int count, uint8_t* to) {
  if (dtype == kF16) return StoreAs<uint16_t>(from, count, to, FloatToHalf);
  if (dtype == kBF16) return StoreAs<uint16_t>(from, count, to, FloatToBfloat);
  memcpy(to, from, count * sizeof(float));
}

void Load(DType dtype, const uint8_t* from, int count, int64_t* to) {
  if (dtype == kI8) return LoadAs<int8_t>(from, count, to, kUnchanged);
  if (dtype == kI16) return LoadAs<int16_t>(from, count, to, kUnchanged);
  if (dtype == kI32) return LoadAs<int32_t>(from, count, to, kUnchanged);
  if (SizeOf(dtype) == 1) return LoadAs<uint8_t>(from, count, to, kUnchanged);
  if (SizeOf(dtype) == 2) return LoadAs<uint16_t>(from, count, to, kUnchanged);
  if (SizeOf(dtype) == 4) return LoadAs<uint32_t>(from, count, to, kUnchanged);
  memcpy(to, from, count * sizeof(int64_t));
}

void Store(DType dtype, const int64_t* from, int count, uint8_t* to) {
  if (SizeOf(dtype) == 1) return StoreAs<uint8_t>(from, count, to, kUnchanged);
  if (SizeOf(dtype) == 2) return StoreAs<uint16_t>(from, count, to, kUnchanged);
  if (SizeOf(dtype) == 4) return StoreAs<uint32_t>(from, count, to, kUnchanged);
  memcpy(to, from, count * sizeof(int64_t));
}

}  // namespace ascend_model
