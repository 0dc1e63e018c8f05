#include "lanes.h"

#include <algorithm>
#include <cstring>

namespace ascend_model {
namespace {

constexpr uint64_t kAllLanes = ~uint64_t{0};

uint64_t LowBits(int64_t count) {
  return count <= 0 ? 0 : count >= 64 ? kAllLanes : (uint64_t{1} << count) - 1;
}

void LoadMask(const Mask& mask, int lanes) {
  if (mask.per_lane || core->counter_mode) {
    std::copy_n(mask.words, 2, core->mask);
  } else {
    RequireRange("mask", mask.words[0], 0, lanes);
    core->mask[0] = LowBits(mask.words[0]);
    core->mask[1] = LowBits(static_cast<int64_t>(mask.words[0]) - 64);
  }
}

// Runs of active lanes in one repeat, cut at multiples of `granule`.
std::vector<Piece> ActiveRuns(const uint64_t* mask, int lanes, int granule) {
  std::vector<Piece> runs;
  for (int lane = 0; lane < lanes; ++lane) {
    if (!(mask[lane / 64] >> lane % 64 & 1)) continue;
    if (!runs.empty() && runs.back().lane + runs.back().count == lane && lane % granule) {
      ++runs.back().count;
    } else {
      runs.push_back({0, lane, 1});
    }
  }
  return runs;
}

}  // namespace

void SetMaskMode(AscendC::MaskMode mode) {
  core->counter_mode = mode == AscendC::MaskMode::COUNTER;
}

void SetMaskRegister(Call call, Mask mask) {
  Enter(call);
  LoadMask(mask, kMaxLanes);
}

Lanes::Lanes(const Extent& extent, std::initializer_list<Operand> operands, int64_t max_repeats)
    : counted_(extent.counted) {
  int widest = 2;
  bool dense = true;
  for (const Operand& operand : operands) {
    if (!operand.tensor) continue;
    widest = std::max(widest, SizeOf(operand.tensor->dtype));
    dense &= operand.block_stride == 1;
  }
  per_repeat = kRepeatBytes / widest;
  const int granule = dense ? per_repeat : kBlockBytes / widest;

  if (extent.counted) {
    core->counter_mode = false;
    core->mask[0] = core->mask[1] = kAllLanes;
  } else if (extent.sets_mask) {
    LoadMask(extent.mask, per_repeat);
  }
  if (extent.counted || core->counter_mode) {
    const int64_t count = extent.counted ? extent.count : core->mask[0];
    RequireRange("count", count, 0, core->ub().size);
    repeats = DivideUp(count, per_repeat);
    pieces.reserve(DivideUp(count, granule));
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
      const int active = std::min<int64_t>(per_repeat, count - repeat * per_repeat);
      for (int lane = 0; lane < active; lane += granule)
        pieces.push_back({repeat, lane, std::min(granule, active - lane)});
    }
    return;
  }
  RequireRange("repeatTime", extent.count, 0, max_repeats);
  repeats = extent.count;
  const std::vector<Piece> runs = ActiveRuns(core->mask, per_repeat, granule);
  pieces.reserve(repeats * runs.size());
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (const Piece& run : runs) pieces.push_back({repeat, run.lane, run.count});
  }
}

Layout Lanes::Lay(const Operand& operand, int64_t max_repeat_stride) const {
  if (!operand.tensor) return {};
  const int size = SizeOf(operand.tensor->dtype);
  if (counted_) return {operand.tensor, size, kBlockBytes, per_repeat * size};
  RequireRange("a block stride of", operand.block_stride, 0, UINT16_MAX);
  RequireRange("a repeat stride of", operand.repeat_stride, 0, max_repeat_stride);
  return {operand.tensor, size, operand.block_stride * kBlockBytes,
          operand.repeat_stride * kBlockBytes};
}

Footprint Lanes::Cover(const Layout& layout) const {
  Footprint footprint;
  for (const Piece& piece : pieces) footprint.Add(layout.Address(piece), piece.count * layout.size);
  return footprint;
}

Footprint Lanes::Read(const Layout& source) const {
  if (!source) return {};
  Footprint footprint = Cover(source);
  core->Touch(PIPE_V, kRead, *source.tensor, footprint);
  return footprint;
}

Footprint Lanes::Write(const Layout& destination) const {
  if (destination.block_stride == 0 && !pieces.empty() &&
      (pieces.back().lane + pieces.back().count) * destination.size > kBlockBytes) {
    Fault("illegal aliasing", "has a destination block stride of 0");
  }
  Footprint footprint = Cover(destination);
  core->Touch(PIPE_V, kWrite, *destination.tensor, footprint);
  return footprint;
}

void Lanes::ReadBeside(const Layout& source, const Layout& destination, bool accumulator) const {
  if (!source) return;
  const Footprint read = Read(source), written = Cover(destination);
  if (!read.MayOverlap(written)) return;
  const bool in_step =
      source.block_stride == destination.block_stride && source.size >= destination.size;
  if (counted_ && in_step && source.tensor->address == destination.tensor->address) return;

  core->RequireInside(*destination.tensor, written.hull(), kWrite, kBlockBytes);
  const int64_t origin = std::min(read.hull().begin, written.hull().begin);
  std::vector<uint8_t> overwritten(std::max(read.hull().end, written.hull().end) - origin);
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    const Piece start = {piece->repeat, 0, 0};
    Footprint reads, writes;
    for (; piece != pieces.end() && piece->repeat == start.repeat; ++piece) {
      reads.Add(source.Address(*piece), piece->count * source.size);
      writes.Add(destination.Address(*piece), piece->count * destination.size);
    }
    // A narrowing instruction may run in place: its writes trail its reads.
    const bool trails =
        source.size > destination.size && destination.Address(start) < source.Address(start);
    if (!(in_step && (trails || source.Address(start) == destination.Address(start))) &&
        reads.Overlaps(writes)) {
      Fault("illegal aliasing", "has a destination that partly overlaps a source in repeat %ld",
            start.repeat);
    }
    if (accumulator) continue;
    for (Range range : reads.ranges()) {
      if (memchr(&overwritten[range.begin - origin], 1, range.end - range.begin)) {
        Fault("illegal aliasing", "reads in repeat %ld what an earlier repeat wrote", start.repeat);
      }
    }
    for (Range range : writes.ranges())
      memset(&overwritten[range.begin - origin], 1, range.end - range.begin);
  }
}

void Lanes::Issue(double cycles_per_repeat) const {
  if (!pieces.empty())
    core->pipeline.Issue(PIPE_V, kCosts.vector_start + repeats * cycles_per_repeat);
}

void RequireNormalMaskMode() {
  if (core->counter_mode) Fault("illegal mode", "ignores the mask, so it needs SetMaskNorm first");
}

void RequireApart(const Footprint& written, const Footprint& read) {
  if (written.Overlaps(read)) Fault("illegal aliasing", "has a destination that overlaps a source");
}

bool NoteTaint(const uint8_t* taint, int size, int count, bool* tainted) {
  static const uint8_t clean[kRepeatBytes] = {};
  if (!memcmp(taint, clean, size * count)) return false;
  for (int i = 0; i < count; ++i) {
    for (int byte = 0; byte < size; ++byte) tainted[i] |= taint[i * size + byte] != 0;
  }
  return true;
}

void StoreTaint(const bool* tainted, int size, int count, uint8_t* taint) {
  memset(taint, 0, size * count);
  if (!memchr(tainted, true, count)) return;
  for (int i = 0; i < count; ++i) {
    if (tainted[i]) memset(taint + i * size, 0xff, size);
  }
}

}  // namespace ascend_model
