// Cast: the pairs of types that the chip converts, and its rounding modes.
#include <algorithm>
#include <cmath>

#include "lanes.h"
#include "numbers.h"

namespace ascend_model {
namespace {

using AscendC::RoundMode;

constexpr const char* kModeNames[] = {"CAST_NONE",  "CAST_RINT",  "CAST_FLOOR", "CAST_CEIL",
                                      "CAST_ROUND", "CAST_TRUNC", "CAST_ODD"};

// Sets of modes, a bit for each.
constexpr unsigned kNoMode = 1 << static_cast<int>(RoundMode::CAST_NONE);
constexpr unsigned kOddMode = 1 << static_cast<int>(RoundMode::CAST_ODD);
constexpr unsigned kFiveModes = (kOddMode - 1) & ~kNoMode;

struct Conversion {
  DType from, to;
  unsigned modes;
};

constexpr Conversion kConversions[] = {
    {kF32, kF16, kFiveModes | kOddMode | kNoMode},
    {kF32, kBF16, kFiveModes},
    {kF32, kF32, kFiveModes},
    {kF32, kI16, kFiveModes},
    {kF32, kI32, kFiveModes},
    {kF32, kI64, kFiveModes},
    {kF16, kF32, kNoMode},
    {kF16, kI8, kFiveModes | kNoMode},
    {kF16, kU8, kFiveModes | kNoMode},
    {kF16, kI16, kFiveModes},
    {kF16, kI32, kFiveModes},
    {kBF16, kF32, kNoMode},
    {kBF16, kI32, kFiveModes},
    {kI32, kF32, kFiveModes | kNoMode},
    {kI32, kF16, kFiveModes | kOddMode | kNoMode},  // scaled by SetDeqScale; the mode is ignored
    {kI32, kI16, kNoMode},
    {kI32, kI64, kNoMode},
    {kI16, kF16, kFiveModes | kNoMode},
    {kI16, kF32, kNoMode},
    {kI64, kI32, kNoMode},
    {kI64, kF32, kFiveModes},
    {kI8, kF16, kNoMode},
    {kU8, kF16, kNoMode},
};

void RequireConversion(DType from, DType to, RoundMode mode) {
  for (const Conversion& conversion : kConversions) {
    if (conversion.from != from || conversion.to != to) continue;
    if (conversion.modes >> static_cast<int>(mode) & 1) return;
    Fault("illegal mode", "from %s to %s does not take %s", kTypes[from].name, kTypes[to].name,
          kModeNames[static_cast<int>(mode)]);
  }
  Fault("unsupported dtype", "from %s to %s does not exist on this chip", kTypes[from].name,
        kTypes[to].name);
}

bool IsNearestEven(RoundMode mode) {
  return mode == RoundMode::CAST_NONE || mode == RoundMode::CAST_RINT;
}

double RoundToInteger(double value, RoundMode mode) {
  switch (mode) {
    case RoundMode::CAST_FLOOR:
      return std::floor(value);
    case RoundMode::CAST_CEIL:
      return std::ceil(value);
    case RoundMode::CAST_ROUND:
      return std::round(value);
    case RoundMode::CAST_TRUNC:
      return std::trunc(value);
    case RoundMode::CAST_ODD:
      return std::fmod(std::floor(value), 2) != 0 ? std::floor(value) : std::ceil(value);
    default:
      return std::rint(value);
  }
}

// The result is exact in `dtype`, or beyond its range where the mode overflows to infinity.
float RoundToFloat(double value, DType dtype, RoundMode mode) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int fraction_bits = dtype == kF16 ? 10 : dtype == kBF16 ? 7 : 23;
  const int exponent = std::max(std::ilogb(value), dtype == kF16 ? -14 : -126);
  const double spacing = std::ldexp(1.0, exponent - fraction_bits);
  const double rounded = RoundToInteger(value / spacing, mode) * spacing;
  const bool stays_finite = mode == RoundMode::CAST_TRUNC || mode == RoundMode::CAST_ODD ||
                            mode == (value > 0 ? RoundMode::CAST_FLOOR : RoundMode::CAST_CEIL);
  return dtype == kF16 && stays_finite ? std::clamp(rounded, -65504.0, 65504.0) : rounded;
}

// Folds the bits that a double cannot hold into one, so that rounding again is still right.
double StickyDouble(int64_t value) {
  constexpr int64_t kExact = int64_t{1} << 53, kLow = (1 << 12) - 1;
  if (-kExact < value && value < kExact) return value;
  return value & kLow ? (value & ~kLow) | 1 << 11 : value;
}

int64_t Saturate(int64_t value, DType dtype) {
  if (dtype == kI64) return value;
  if (dtype == kU8) return std::clamp<int64_t>(value, 0, UINT8_MAX);
  const int64_t limit = int64_t{1} << (8 * SizeOf(dtype) - 1);
  return std::clamp(value, -limit, limit - 1);
}

int64_t ToInteger(double whole) {
  if (whole != whole) return 0;
  return whole >= 0x1p63 ? INT64_MAX : whole <= -0x1p63 ? INT64_MIN : static_cast<int64_t>(whole);
}

void ConvertElements(DType from, DType to, RoundMode mode, const uint8_t* source, int count,
                     uint8_t* destination) {
  float floats[kMaxLanes];
  int64_t integers[kMaxLanes];
  const bool from_float = kTypes[from].is_float;
  from_float ? Load(from, source, count, floats) : Load(from, source, count, integers);
  if (!kTypes[to].is_float) {
    for (int i = 0; i < count; ++i) {
      integers[i] =
          Saturate(from_float ? ToInteger(RoundToInteger(floats[i], mode)) : integers[i], to);
    }
    return Store(to, integers, count, destination);
  }
  if (from == to) {
    for (int i = 0; i < count; ++i) floats[i] = RoundToInteger(floats[i], mode);
  } else if (from == kI32 && to == kF16) {
    for (int i = 0; i < count; ++i) {
      floats[i] = RoundToFloat(static_cast<double>(integers[i]) * *core->dequant_scale, to,
                               RoundMode::CAST_RINT);
    }
  } else if (!IsNearestEven(mode)) {
    for (int i = 0; i < count; ++i)
      floats[i] = RoundToFloat(from_float ? floats[i] : StickyDouble(integers[i]), to, mode);
  } else if (!from_float) {
    std::copy_n(integers, count, floats);
  }
  Store(to, floats, count, destination);
}

}  // namespace

void SetDequantScale(float scale) { core->dequant_scale = scale; }

void Convert(Call call, RoundMode mode, Extent extent, Operand dst, Operand src) {
  Enter(call);
  const DType from = src.tensor->dtype, to = dst.tensor->dtype;
  RequireConversion(from, to, mode);
  if (from == kI32 && to == kF16 && !core->dequant_scale) {
    Fault("illegal mode", "from int32_t to half needs SetDeqScale first");
  }
  const Lanes lanes(extent, {dst, src});
  const Layout destination = lanes.Lay(dst), source = lanes.Lay(src);
  lanes.ReadBeside(source, destination);
  lanes.Write(destination);
  for (const Piece& piece : lanes.pieces) {
    bool tainted[kMaxLanes] = {};
    NoteTaint(source.Taint(piece), source.size, piece.count, tainted);
    ConvertElements(from, to, mode, source.Data(piece), piece.count, destination.Data(piece));
    StoreTaint(tainted, destination.size, piece.count, destination.Taint(piece));
  }
  lanes.Issue(kCosts.repeat);
}

}  // namespace ascend_model
