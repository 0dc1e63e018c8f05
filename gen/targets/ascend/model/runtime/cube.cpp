// The cube unit. A fractal is 16 lines of 32 bytes; in L0A and L0B each line runs along k.
#include "../include/api/cube.h"

#include <algorithm>
#include <cstring>

#include "core.h"
#include "numbers.h"

namespace ascend_model {
namespace {

constexpr int64_t kLines = 16;
constexpr int64_t kFractalBytes = kLines * kBlockBytes;
constexpr int64_t kSumLineBytes = kLines * 4;  // L0C holds 16 by 16 sums of 32 bits
constexpr int64_t kMaxSide = 4095;
constexpr int64_t kFractalsOrderedByHardware = 10;

Memory& Require(MemoryId wanted, const LocalRef& tensor, const char* role) {
  Memory& memory = core->MemoryOf(tensor);
  if (&memory != &core->memories[wanted]) {
    Fault("wrong memory", "needs its %s in %s, not %s", role, kMemories[wanted].name,
          memory.name.c_str());
  }
  return memory;
}

// An operand's m or n lines of k elements, widened, and which lines hold uninitialised data.
struct Lines {
  std::vector<float> values;
  std::vector<bool> tainted;
};

// `place` gives the byte at which a line's 32-byte step along k lies. Steps are padded with zeros.
template <typename Place>
Lines Unpack(const Memory& memory, DType dtype, int64_t count, int64_t k, Place place) {
  const int64_t size = SizeOf(dtype), step = kBlockBytes / size, pitch = RoundUp(k, step);
  Lines lines = {std::vector<float>(count * pitch), std::vector<bool>(count)};
  for (int64_t line = 0; line < count; ++line) {
    for (int64_t done = 0; done < k; done += step) {
      const int64_t address = place(line, done / step), taken = std::min(step, k - done);
      float* to = &lines.values[line * pitch + done];
      if (dtype == kI8) {
        std::copy_n(reinterpret_cast<const int8_t*>(memory.data + address), taken, to);
      } else {
        Load(dtype, memory.data + address, taken, to);
      }
      if (memory.FirstTainted(address, taken * size) >= 0) lines.tainted[line] = true;
    }
  }
  return lines;
}

// Each step's products are summed without rounding, and then added to the sum with one.
template <int step>
float AddProducts(float sum, const float* a, const float* b, int64_t pitch) {
  for (int64_t done = 0; done < pitch; done += step) {
    double parts[4] = {};
    for (int i = 0; i < step; i += 4) {
      for (int j = 0; j < 4; ++j) parts[j] += double{a[done + i + j]} * b[done + i + j];
    }
    sum = sum + (parts[0] + parts[1] + (parts[2] + parts[3]));
  }
  return sum;
}

int32_t AddIntegerProducts(int64_t sum, const float* a, const float* b, int64_t pitch) {
  for (int64_t i = 0; i < pitch; ++i) sum += static_cast<int32_t>(a[i] * b[i]);
  return std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX);
}

// L0C is cut into strips of 16 columns, each `stride` rows long.
int64_t SumAt(int64_t start, int64_t stride, int64_t row, int64_t column) {
  return start + (column / kLines * stride + row) * kSumLineBytes + column % kLines * 4;
}

void RequireNoUnitFlag(uint8_t unit_flag) {
  if (unit_flag) Fault("illegal mode", "sets unitFlag, which the CPU model lacks");
}

}  // namespace

void CopyToFractals(Call call, const LocalRef& dst, const GlobalRef& src,
                    const AscendC::Nd2NzParams& params) {
  Enter(call);
  Memory& local = Require(kL1, dst, "destination");
  RequireType(dst.dtype, kMovableTypes | 1 << kI8 | 1 << kU8);
  RequireRange("ndNum", params.ndNum, 0, 4095);
  RequireRange("nValue", params.nValue, 0, 16384);
  if (!params.ndNum || !params.nValue || !params.dValue) return;
  RequireRange("srcDValue", params.srcDValue, 1, UINT16_MAX);
  RequireRange("dstNzC0Stride", params.dstNzC0Stride, 1, 16384);
  RequireRange("dstNzNStride", params.dstNzNStride, 1, 16384);
  RequireRange("dstNzMatrixStride", params.dstNzMatrixStride, 0, 16384);

  const int64_t size = SizeOf(dst.dtype), bytes = params.dValue * size;
  const auto [global, address] = Resolve(src);
  const auto from = [&, start = address](int64_t matrix, int64_t row) {
    return start + (matrix * params.srcNdMatrixStride + row * params.srcDValue) * size;
  };
  const auto each_block = [&](auto visit) {
    for (int64_t matrix = 0; matrix < params.ndNum; ++matrix) {
      for (int64_t done = 0; done < bytes; done += kBlockBytes) {
        const int64_t strip =
            dst.address + matrix * params.dstNzMatrixStride * size + done * params.dstNzC0Stride;
        for (int64_t row = 0; row < params.nValue; ++row) {
          visit(strip + row * params.dstNzNStride * kBlockBytes, from(matrix, row) + done,
                std::min(kBlockBytes, bytes - done));
        }
      }
    }
  };
  Footprint read, written;
  for (int64_t matrix = 0; matrix < params.ndNum; ++matrix) {
    for (int64_t row = 0; row < params.nValue; ++row) read.Add(from(matrix, row), bytes);
  }
  each_block([&](int64_t to, int64_t, int64_t) { written.Add(to, kBlockBytes); });
  core->Touch(PIPE_MTE2, kRead, src, read);
  core->Touch(PIPE_MTE2, kWrite, dst, written);
  each_block([&, &source = global](int64_t to, int64_t at, int64_t taken) {
    local.Copy(to, source, at, taken);
    memset(local.data + to + taken, 0, kBlockBytes - taken);
    memset(local.taint.data() + to + taken, 0, kBlockBytes - taken);
  });
  core->IssueCopy(PIPE_MTE2, params.ndNum * params.nValue, bytes);
}

void MoveFractals(Call call, const LocalRef& dst, const LocalRef& src, const FractalMove& move,
                  bool any_type) {
  Enter(call);
  const Memory& from = Require(kL1, src, "source");
  const bool is_right = dst.position == TPosition::B2;
  Memory& to = Require(is_right ? kL0B : kL0A, dst, "destination");
  RequireType(dst.dtype, move.transposed && !any_type ? kBitwiseTypes | 1 << kF16 | 1 << kBF16
                                                      : kMovableTypes | 1 << kI8 | 1 << kU8);
  // Consecutive fractals make up a square: one above the other for 8 bits, side by side for 32.
  const int64_t size = SizeOf(dst.dtype), width = kBlockBytes / size;
  const int64_t parts = move.transposed && size != 2 ? 2 : 1;
  const auto source = [&](int64_t repeat) {
    return src.address + (move.start + repeat * move.source_stride) * parts * kFractalBytes;
  };
  const auto target = [&](int64_t repeat, int64_t part) {
    return dst.address + (repeat * (move.gap + 1) + part * (move.fractal_gap + 1)) * kFractalBytes;
  };
  Footprint read, written;
  for (int64_t repeat = 0; repeat < move.repeats; ++repeat) {
    read.Add(source(repeat), parts * kFractalBytes);
    for (int64_t part = 0; part < parts; ++part) written.Add(target(repeat, part), kFractalBytes);
  }
  if (!move.repeats) return;
  core->Touch(PIPE_MTE1, kRead, src, read);
  core->Touch(PIPE_MTE1, kWrite, dst, written, kFractalBytes);

  const auto part_of = [&](int64_t row, int64_t column) { return row / kLines + column / width; };
  const auto within = [&](int64_t row, int64_t column) {
    return row % kLines * kBlockBytes + column % width * size;
  };
  const int64_t side = std::max(kLines, width);
  for (int64_t repeat = 0; repeat < move.repeats; ++repeat) {
    if (!move.transposed) {
      to.Copy(target(repeat, 0), from, source(repeat), kFractalBytes);
      continue;
    }
    for (int64_t row = 0; row < side; ++row) {
      for (int64_t column = 0; column < side; ++column) {
        to.Copy(target(repeat, part_of(column, row)) + within(column, row), from,
                source(repeat) + part_of(row, column) * kFractalBytes + within(row, column), size);
      }
    }
  }
  const double rate = is_right ? kCosts.l0b_bytes_per_cycle : kCosts.l0a_bytes_per_cycle;
  core->pipeline.Issue(PIPE_MTE1, kCosts.cube_start + move.repeats * parts * kFractalBytes / rate);
}

void FillBlocks(Call call, const LocalRef& dst, int64_t repeats, int64_t blocks, int64_t gap,
                uint64_t bits) {
  Enter(call);
  Memory& memory = core->MemoryOf(dst);
  const bool in_l1 = &memory == &core->memories[kL1];
  const pipe_t pipe = in_l1 ? PIPE_MTE2 : PIPE_MTE1;
  const int64_t unit = in_l1 ? kBlockBytes : kFractalBytes, size = SizeOf(dst.dtype);
  RequireType(dst.dtype, kMovableTypes);
  RequireRange("repeatTimes", repeats, 0, INT16_MAX);
  RequireRange("blockNum", blocks, 0, INT16_MAX);
  RequireRange("dstGap", gap, 0, INT16_MAX);
  if (!repeats || !blocks) return;
  Footprint written;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    written.Add(dst.address + repeat * (blocks + gap) * unit, blocks * unit);
  }
  core->Touch(pipe, kWrite, dst, written, unit);
  for (Range range : written.ranges()) {
    for (int64_t at = range.begin; at < range.end; at += size) memory.Write(at, size, bits);
  }
  core->pipeline.Issue(pipe,
                       kCosts.cube_start + repeats * blocks * unit / kCosts.l0a_bytes_per_cycle);
}

void Multiply(Call call, const LocalRef& c, const LocalRef& a, const LocalRef& b,
              const AscendC::MmadParams& params) {
  Enter(call);
  const Memory &left = Require(kL0A, a, "left matrix"), &right = Require(kL0B, b, "right matrix");
  Memory& sums = Require(kL0C, c, "result");
  RequireType(a.dtype, kFloatTypes | 1 << kBF16 | 1 << kI8);
  RequireType(b.dtype, 1 << a.dtype);
  RequireType(c.dtype, 1 << (a.dtype == kI8 ? kI32 : kF32));
  RequireNoUnitFlag(params.unitFlag);
  if (params.cmatrixSource && !params.cmatrixInitVal) {
    Fault("illegal mode", "starts from the bias table, which the CPU model lacks");
  }
  const int64_t m = params.m, n = params.n, k = params.k;
  RequireRange("m", m, 0, kMaxSide);
  RequireRange("n", n, 0, kMaxSide);
  RequireRange("k", k, 0, kMaxSide);
  if (!m || !n || !k) return;

  const int64_t step = kBlockBytes / SizeOf(a.dtype), steps = DivideUp(k, step);
  const int64_t down = DivideUp(m, kLines), across = DivideUp(n, kLines);
  const int64_t left_pitch = params.kDirectionAlign && a.dtype == kF32 ? RoundUp(steps, 2) : steps;
  const auto left_at = [&](int64_t row, int64_t at) {
    if (m == 1) return a.address + at * kBlockBytes;  // one row is read as a plain vector
    return a.address + (row / kLines * left_pitch + at) * kFractalBytes +
           row % kLines * kBlockBytes;
  };
  const auto right_at = [&](int64_t column, int64_t at) {
    return b.address + at * across * kFractalBytes + column * kBlockBytes;
  };
  Footprint read;
  for (int64_t row = 0; row < m; row += kLines) {
    read.Add(left_at(row, 0), steps * (m == 1 ? kBlockBytes : kFractalBytes));
  }
  core->Touch(PIPE_M, kRead, a, read, kFractalBytes);
  core->Touch(PIPE_M, kRead, b, {b.address, steps * across * kFractalBytes}, kFractalBytes);
  const Range written = {c.address, c.address + down * across * kLines * kSumLineBytes};
  core->RequireInside(c, written, kWrite, kLines * kSumLineBytes);
  Access access = core->NextAccess(PIPE_M, kWrite);
  access.in_turn = (m / kLines) * (n / kLines) >= kFractalsOrderedByHardware;
  sums.Record(written, access);

  const Lines rows = Unpack(left, a.dtype, m, k, left_at);
  const Lines columns = Unpack(right, b.dtype, n, k, right_at);
  const int64_t pitch = steps * step;
  for (int64_t column = 0; column < across * kLines; ++column) {
    for (int64_t row = 0; row < down * kLines; ++row) {
      const int64_t at = SumAt(c.address, down * kLines, row, column);
      if (row >= m || column >= n || rows.tainted[row] || columns.tainted[column] ||
          (!params.cmatrixInitVal && sums.taint[at])) {
        memset(&sums.taint[at], 0xff, 4);
        continue;
      }
      uint64_t bits = 0;
      if (!params.cmatrixInitVal) memcpy(&bits, sums.data + at, 4);
      const float *x = &rows.values[row * pitch], *y = &columns.values[column * pitch];
      if (a.dtype == kI8) {
        bits = ToBits(AddIntegerProducts(FromBits<int32_t>(bits), x, y, pitch));
      } else {
        const auto add = a.dtype == kF32 ? AddProducts<8> : AddProducts<16>;
        bits = ToBits(add(FromBits<float>(bits), x, y, pitch));
      }
      sums.Write(at, 4, bits);
    }
  }
  const double cost = a.dtype == kF32 ? kCosts.float_fractal_product : kCosts.fractal_product;
  core->pipeline.Issue(PIPE_M, kCosts.cube_start + down * across * steps * cost);
}

void CopyProductOut(Call call, const GlobalRef& dst, const LocalRef& src,
                    const AscendC::FixpipeParamsV220& params) {
  Enter(call);
  const Memory& sums = Require(kL0C, src, "source");
  RequireNoUnitFlag(params.unitFlag);
  const bool narrows = params.quantPre != NoQuant;
  RequireType(src.dtype, narrows ? 1 << kF32 : 1 << kF32 | 1 << kI32);
  const DType made = !narrows ? src.dtype : params.quantPre == F322F16 ? kF16 : kBF16;
  if (dst.dtype != made) {
    Fault("illegal mode", "writes %s, but its quantPre gives %s", kTypes[dst.dtype].name,
          kTypes[made].name);
  }
  RequireRange("nSize", params.nSize, 0, kMaxSide);
  RequireRange("mSize", params.mSize, 0, 8192);
  if (!params.nSize || !params.mSize) return;
  RequireRange("dstStride", params.dstStride, 1, UINT32_MAX);

  const auto [global, address] = Resolve(dst);
  const int64_t size = SizeOf(made);
  for (int64_t matrix = 0; matrix < params.ndNum; ++matrix) {
    const int64_t from = src.address + matrix * params.srcNdStride * kLines * kSumLineBytes;
    const int64_t to = address + matrix * params.dstNdStride * size;
    Footprint read, written;
    for (int64_t column = 0; column < params.nSize; column += kLines) {
      read.Add(SumAt(from, params.srcStride, 0, column), params.mSize * kSumLineBytes);
    }
    for (int64_t row = 0; row < params.mSize; ++row) {
      written.Add(to + row * params.dstStride * size, params.nSize * size);
    }
    core->Touch(PIPE_FIX, kRead, src, read, kSumLineBytes);
    core->Touch(PIPE_FIX, kWrite, dst, written);
    for (int64_t row = 0; row < params.mSize; ++row) {
      for (int64_t column = 0; column < params.nSize; ++column) {
        const int64_t at = SumAt(from, params.srcStride, row, column);
        const int64_t place = to + (row * params.dstStride + column) * size;
        global.RequireStorable(place, sums, at, 4);
        uint64_t bits = 0;
        memcpy(&bits, sums.data + at, 4);
        const float value = FromBits<float>(bits);
        if (params.reluEn && (src.dtype == kI32 ? FromBits<int32_t>(bits) < 0 : value < 0)) {
          bits = 0;
        } else if (narrows) {
          bits = made == kF16 ? FloatToHalf(value) : FloatToBfloat(value);
        }
        global.Write(place, size, bits);
        if (sums.taint[at]) memset(&global.taint[place], 0xff, size);
      }
    }
  }
  core->IssueCopy(PIPE_FIX, params.ndNum * params.mSize, params.nSize * size);
}

}  // namespace ascend_model
