// Arithmetic, bit operations, comparisons and selection.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "lanes.h"
#include "numbers.h"

namespace ascend_model {
namespace {

using AscendC::CMPMODE;
using AscendC::SELMODE;

struct OpFacts {
  TypeSet types;
  double cycles = kCosts.repeat;
  bool reads_destination = false;
  bool may_accumulate = false;  // dst may be src1 across repeats
};

OpFacts FactsOf(VectorOp op) {
  switch (op) {
    case VectorOp::Add:
    case VectorOp::Sub:
    case VectorOp::Mul:
    case VectorOp::Max:
    case VectorOp::Min:
      return {kArithmeticTypes, kCosts.repeat, false, true};
    case VectorOp::Adds:
    case VectorOp::Muls:
    case VectorOp::Maxs:
    case VectorOp::Mins:
      return {kArithmeticTypes};
    case VectorOp::Div:
    case VectorOp::Exp:
    case VectorOp::Ln:
    case VectorOp::Sqrt:
      return {kFloatTypes, kCosts.slow_repeat};
    case VectorOp::Rsqrt:
    case VectorOp::Reciprocal:
    case VectorOp::Abs:
    case VectorOp::LeakyRelu:
      return {kFloatTypes};
    case VectorOp::FusedMulAdd:
    case VectorOp::MulAddDst:
    case VectorOp::Axpy:
      return {kFloatTypes, kCosts.repeat, true};
    case VectorOp::Relu:
      return {kFloatTypes | 1 << kI32};
    case VectorOp::And:
    case VectorOp::Or:
    case VectorOp::Not:
      return {kBitwiseTypes};
    case VectorOp::ShiftLeft:
    case VectorOp::ShiftRight:
    case VectorOp::RoundedShiftRight:
      return {kShiftTypes};
    case VectorOp::Duplicate:
      return {kMovableTypes};
  }
  __builtin_unreachable();
}

// The values of one piece. `d` holds the result, and first the destination if that is read.
template <typename Wide>
struct Values {
  Wide d[kMaxLanes], a[kMaxLanes], b[kMaxLanes];
  int count;

  template <typename Function>
  void Map(Function function) {
    for (int i = 0; i < count; ++i) d[i] = function(a[i], b[i]);
  }
};

// Reciprocal and Rsqrt are documented as coarse. Keeping 9 bits makes a kernel that needs more
// fail.
float Coarse(float value) {
  return std::isfinite(value) ? FromBits<float>((ToBits(value) + 0x4000) & 0xffff8000) : value;
}

template <typename Wide>
void ComputeShared(VectorOp op, Values<Wide>& v) {
  switch (op) {
    case VectorOp::Add:
    case VectorOp::Adds:
      return v.Map([](Wide a, Wide b) { return a + b; });
    case VectorOp::Sub:
      return v.Map([](Wide a, Wide b) { return a - b; });
    case VectorOp::Mul:
    case VectorOp::Muls:
      return v.Map([](Wide a, Wide b) { return a * b; });
    case VectorOp::Max:
    case VectorOp::Maxs:
      return v.Map([](Wide a, Wide b) { return Larger(a, b); });
    case VectorOp::Min:
    case VectorOp::Mins:
      return v.Map([](Wide a, Wide b) { return Smaller(a, b); });
    case VectorOp::Relu:
      return v.Map([](Wide a, Wide) { return Larger(a, Wide{0}); });
    default:
      return v.Map([](Wide, Wide b) { return b; });  // Duplicate
  }
}

void Compute(VectorOp op, Values<float>& v) {
  switch (op) {
    case VectorOp::Div:
      return v.Map([](float a, float b) { return a / b; });
    case VectorOp::Exp:
      return v.Map([](float a, float) { return std::exp(a); });
    case VectorOp::Ln:
      return v.Map([](float a, float) { return std::log(a); });
    case VectorOp::Sqrt:
      return v.Map([](float a, float) { return std::sqrt(a); });
    case VectorOp::Rsqrt:
      return v.Map([](float a, float) { return Coarse(1 / std::sqrt(a)); });
    case VectorOp::Reciprocal:
      return v.Map([](float a, float) { return Coarse(1 / a); });
    case VectorOp::Abs:
      return v.Map([](float a, float) { return std::fabs(a); });
    case VectorOp::LeakyRelu:
      return v.Map([](float a, float b) { return a < 0 ? a * b : a; });
    case VectorOp::FusedMulAdd:
      for (int i = 0; i < v.count; ++i) v.d[i] = v.a[i] * v.d[i] + v.b[i];
      return;
    case VectorOp::MulAddDst:
    case VectorOp::Axpy:
      for (int i = 0; i < v.count; ++i) v.d[i] += v.a[i] * v.b[i];
      return;
    default:
      return ComputeShared(op, v);
  }
}

void Compute(VectorOp op, Values<int64_t>& v) {
  switch (op) {
    case VectorOp::And:
      return v.Map([](int64_t a, int64_t b) { return a & b; });
    case VectorOp::Or:
      return v.Map([](int64_t a, int64_t b) { return a | b; });
    case VectorOp::Not:
      return v.Map([](int64_t a, int64_t) { return ~a; });
    case VectorOp::ShiftLeft:
      return v.Map([](uint64_t a, int64_t b) { return a << b; });
    case VectorOp::ShiftRight:
      return v.Map([](int64_t a, int64_t b) { return a >> b; });
    case VectorOp::RoundedShiftRight:
      return v.Map([](int64_t a, int64_t b) { return (a + (int64_t{1} << b >> 1)) >> b; });
    default:
      return ComputeShared(op, v);
  }
}

// Bit operations carry the taint bit by bit, because a comparison packs good and padding lanes
// into one word. Returns false for any other operation.
bool SpreadBitTaint(VectorOp op, const Piece& piece, const Layout& dst, const Layout& a,
                    const Layout& b, int64_t shift) {
  const int bytes = piece.count * dst.size;
  if (op == VectorOp::And || op == VectorOp::Or) {
    const uint8_t flip = op == VectorOp::Or ? 0xff : 0;  // a known 0 decides And, a known 1 Or
    const uint8_t *a_bits = a.Data(piece), *a_taint = a.Taint(piece), *b_bits = b.Data(piece),
                  *b_taint = b.Taint(piece);
    uint8_t* taint = dst.Taint(piece);
    for (int i = 0; i < bytes; ++i) {
      taint[i] = (a_taint[i] | b_taint[i]) & (a_taint[i] | (a_bits[i] ^ flip)) &
                 (b_taint[i] | (b_bits[i] ^ flip));
    }
  } else if (op == VectorOp::Not) {
    memmove(dst.Taint(piece), a.Taint(piece), bytes);
  } else if (op == VectorOp::ShiftLeft || op == VectorOp::ShiftRight) {
    Values<int64_t> taint;
    taint.count = piece.count;
    Load(dst.tensor->dtype, a.Taint(piece), piece.count, taint.a);
    std::fill_n(taint.b, piece.count, shift);
    Compute(op, taint);
    Store(dst.tensor->dtype, taint.d, piece.count, dst.Taint(piece));
  } else {
    return false;
  }
  return true;
}

template <typename Wide>
void RunPieces(VectorOp op, DType dtype, const Lanes& lanes, const Layout& dst, const Layout& a,
               const Layout& b, uint64_t scalar) {
  const Layout previous = FactsOf(op).reads_destination ? dst : Layout{};
  Values<Wide> values = {};
  std::fill_n(values.b, kMaxLanes, Widen<Wide>(dtype, scalar));
  const std::pair<const Layout&, Wide*> sources[] = {
      {a, values.a}, {b, values.b}, {previous, values.d}};
  for (const Piece& piece : lanes.pieces) {
    values.count = piece.count;
    bool tainted[kMaxLanes] = {};
    for (const auto& [source, wide] : sources) {
      if (!source) continue;
      Load(dtype, source.Data(piece), piece.count, wide);
      NoteTaint(source.Taint(piece), source.size, piece.count, tainted);
    }
    if (!SpreadBitTaint(op, piece, dst, a, b, scalar))
      StoreTaint(tainted, dst.size, piece.count, dst.Taint(piece));
    Compute(op, values);
    Store(dtype, values.d, piece.count, dst.Data(piece));
  }
}

template <typename Wide>
bool Holds(CMPMODE mode, Wide a, Wide b) {
  switch (mode) {
    case CMPMODE::LT:
      return a < b;
    case CMPMODE::GT:
      return a > b;
    case CMPMODE::EQ:
      return a == b;
    case CMPMODE::LE:
      return a <= b;
    case CMPMODE::GE:
      return a >= b;
    default:
      return a != b;
  }
}

void PackBits(const bool* lanes, int count, uint8_t* bytes) {
  memset(bytes, 0, count / 8);
  for (int i = 0; i < count; ++i) bytes[i / 8] |= lanes[i] << i % 8;
}

template <typename Wide>
void ComparePieces(CMPMODE mode, const Lanes& lanes, const LocalRef& dst, const Layout& a,
                   const Layout& b, uint64_t scalar) {
  const DType dtype = a.tensor->dtype;
  Wide left[kMaxLanes], right[kMaxLanes];
  std::fill_n(right, kMaxLanes, Widen<Wide>(dtype, scalar));
  for (const Piece& piece : lanes.pieces) {
    bool holds[kMaxLanes], tainted[kMaxLanes] = {};
    Load(dtype, a.Data(piece), piece.count, left);
    NoteTaint(a.Taint(piece), a.size, piece.count, tainted);
    if (b) {
      Load(dtype, b.Data(piece), piece.count, right);
      NoteTaint(b.Taint(piece), b.size, piece.count, tainted);
    }
    for (int i = 0; i < piece.count; ++i) holds[i] = Holds(mode, left[i], right[i]);
    const int64_t address = dst.address + (piece.repeat * lanes.per_repeat + piece.lane) / 8;
    PackBits(holds, piece.count, core->ub().data + address);
    PackBits(tainted, piece.count, &core->ub().taint[address]);
  }
}

template <typename Word>
void SelectPiece(const Piece& piece, int64_t first_bit, const Layout& dst, const Layout& a,
                 const Layout& b, uint64_t scalar) {
  Word values[2][kMaxLanes], taints[2][kMaxLanes];
  const int bytes = piece.count * sizeof(Word);
  memcpy(values[1], a.Data(piece), bytes);
  memcpy(taints[1], a.Taint(piece), bytes);
  if (b) {
    memcpy(values[0], b.Data(piece), bytes);
    memcpy(taints[0], b.Taint(piece), bytes);
  } else {
    std::fill_n(values[0], piece.count, scalar);
    std::fill_n(taints[0], piece.count, 0);
  }
  const Memory& ub = core->ub();
  for (int i = 0; i < piece.count; ++i) {
    const uint64_t bit = first_bit + i;
    const int chosen = ub.data[bit / 8] >> bit % 8 & 1;
    values[0][i] = values[chosen][i];
    taints[0][i] = ub.taint[bit / 8] >> bit % 8 & 1 ? Word(~0) : taints[chosen][i];
  }
  memcpy(dst.Data(piece), values[0], bytes);
  memcpy(dst.Taint(piece), taints[0], bytes);
}

}  // namespace

void Elementwise(Call call, VectorOp op, Extent extent, Operand dst, Operand a, Operand b,
                 uint64_t scalar) {
  Enter(call);
  const DType dtype = dst.tensor->dtype;
  const OpFacts facts = FactsOf(op);
  RequireType(dtype, facts.types);
  if (facts.types == kShiftTypes)
    RequireRange("a shift of", Widen<int64_t>(dtype, scalar), 0, 8 * SizeOf(dtype));
  if (op == VectorOp::RoundedShiftRight && (dtype == kU16 || dtype == kU32))
    op = VectorOp::ShiftRight;

  const Lanes lanes(extent, {dst, a, b});
  const Layout to = lanes.Lay(dst), left = lanes.Lay(a), right = lanes.Lay(b);
  const bool accumulator = facts.may_accumulate && dtype != kI16 &&
                           b.tensor->address == dst.tensor->address &&
                           (to.repeat_stride == 0 || right.repeat_stride == 0);
  lanes.ReadBeside(left, to);
  lanes.ReadBeside(right, to, accumulator);
  lanes.Write(to);
  if (op == VectorOp::Duplicate) {
    RunPieces<int64_t>(op, SizeOf(dtype) == 2 ? kU16 : kU32, lanes, to, left, right, scalar);
  } else if (kTypes[dtype].is_float) {
    RunPieces<float>(op, dtype, lanes, to, left, right, scalar);
  } else {
    RunPieces<int64_t>(op, dtype, lanes, to, left, right, scalar);
  }
  lanes.Issue(facts.cycles);
}

void CompareLanes(Call call, CMPMODE mode, Extent extent, const LocalRef& dst, Operand a, Operand b,
                  uint64_t scalar) {
  Enter(call);
  const DType dtype = a.tensor->dtype;
  RequireType(dtype, mode == CMPMODE::EQ ? kFloatTypes | 1 << kI32 : kFloatTypes);
  RequireType(dst.dtype, 1 << kU8 | 1 << kI8);
  // The hardware compares whole repeats: it skips the remainder of a count and ignores a mask.
  const uint64_t per_repeat = kRepeatBytes / SizeOf(dtype);
  if (extent.counted) {
    extent.count -= extent.count % static_cast<int64_t>(per_repeat);
  } else {
    RequireNormalMaskMode();
    extent = {per_repeat, extent.count, true};
  }
  const Lanes lanes(extent, {a, b});
  if (lanes.pieces.empty()) return;
  const Layout left = lanes.Lay(a), right = lanes.Lay(b);
  const Footprint written(dst.address, lanes.repeats * per_repeat / 8);
  for (const Layout& source : {left, right}) {
    const Footprint read = lanes.Read(source);
    if (source && source.tensor->address != dst.address) RequireApart(written, read);
  }
  core->Touch(PIPE_V, kWrite, dst, written);
  if (dtype == kI32) {
    ComparePieces<int64_t>(mode, lanes, dst, left, right, scalar);
  } else {
    ComparePieces<float>(mode, lanes, dst, left, right, scalar);
  }
  lanes.Issue(kCosts.repeat);
}

void SelectLanes(Call call, SELMODE mode, Extent extent, Operand dst, const LocalRef& bits,
                 Operand a, Operand b, uint64_t scalar) {
  Enter(call);
  RequireType(dst.tensor->dtype, kFloatTypes);
  RequireType(bits.dtype, 1 << kU8 | 1 << kU16 | 1 << kU32 | 1 << kU64);
  if ((mode == SELMODE::VSEL_TENSOR_SCALAR_MODE) == (b.tensor != nullptr)) {
    Fault("illegal mode",
          "takes a scalar with VSEL_TENSOR_SCALAR_MODE, and a tensor with the other modes");
  }
  const bool advances = mode != SELMODE::VSEL_CMPMASK_SPR;
  if (advances) core->select_scratch_user = call;

  const Lanes lanes(extent, {dst, a, b});
  const Layout to = lanes.Lay(dst), chosen = lanes.Lay(a), other = lanes.Lay(b);
  const auto first_bit = [&](const Piece& piece) {
    return bits.address * 8 + (advances ? piece.repeat * lanes.per_repeat : 0) + piece.lane;
  };
  Footprint read_bits;
  for (const Piece& piece : lanes.pieces) {
    const int64_t first = first_bit(piece);
    read_bits.Add(first / 8, DivideUp(first % 8 + piece.count, 8));
  }
  core->Touch(PIPE_V, kRead, bits, read_bits);
  lanes.ReadBeside(chosen, to);
  lanes.ReadBeside(other, to);
  RequireApart(lanes.Write(to), read_bits);
  const auto select = to.size == 2 ? SelectPiece<uint16_t> : SelectPiece<uint32_t>;
  for (const Piece& piece : lanes.pieces)
    select(piece, first_bit(piece), to, chosen, other, scalar);
  lanes.Issue(kCosts.repeat);
}

}  // namespace ascend_model
