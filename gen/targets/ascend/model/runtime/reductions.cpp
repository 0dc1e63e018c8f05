// Sums, maxima and minima of blocks, repeats and whole tensors.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "lanes.h"
#include "numbers.h"

namespace ascend_model {
namespace {

using AscendC::ReduceOrder;
using AscendC::ReduceType;

constexpr int64_t kMaxReduceStride = UINT16_MAX;

struct Partial {
  float value = 0;
  uint32_t index = 0;
  bool active = false;
  bool tainted = false;
};

struct Reducer {
  ReduceType type;
  DType dtype;

  // `first` has the lower index, and wins a tie.
  Partial Combine(const Partial& first, const Partial& second) const {
    if (!first.active || !second.active) return first.active ? first : second;
    Partial result = first;
    if (type == ReduceType::SUM) {
      result.value += second.value;
      if (dtype == kF16) result.value = HalfToFloat(FloatToHalf(result.value));
    } else if (!std::isnan(first.value) &&
               !(type == ReduceType::MAX ? first.value >= second.value
                                         : first.value <= second.value)) {
      result = second;
    }
    result.tainted = first.tainted || second.tainted;
    return result;
  }

  // One result for each `width` lanes of every repeat, by a pairwise tree as in the hardware.
  std::vector<Partial> Groups(const Lanes& lanes, const Layout& source, int width) const {
    std::vector<Partial> results;
    for (auto piece = lanes.pieces.begin(); piece != lanes.pieces.end();) {
      Partial tree[kMaxLanes];
      for (const int64_t repeat = piece->repeat;
           piece != lanes.pieces.end() && piece->repeat == repeat; ++piece) {
        float values[kMaxLanes];
        bool tainted[kMaxLanes] = {};
        Load(dtype, source.Data(*piece), piece->count, values);
        NoteTaint(source.Taint(*piece), source.size, piece->count, tainted);
        for (int i = 0; i < piece->count; ++i) {
          tree[piece->lane + i] = {values[i], static_cast<uint32_t>(piece->lane + i), true,
                                   tainted[i]};
        }
      }
      const int groups = lanes.per_repeat / width;
      for (int left = lanes.per_repeat / 2; left >= groups; left /= 2) {
        for (int i = 0; i < left; ++i) tree[i] = Combine(tree[2 * i], tree[2 * i + 1]);
      }
      results.insert(results.end(), tree, tree + groups);
    }
    return results;
  }

  int ResultBytes(ReduceOrder order) const {
    if (order == ReduceOrder::ORDER_ONLY_INDEX) return sizeof(uint32_t);
    return (order == ReduceOrder::ORDER_ONLY_VALUE ? 1 : 2) * SizeOf(dtype);
  }

  // An index is stored as integer bits, whatever the tensor's type.
  void Put(const Partial& result, ReduceOrder order, int64_t address) const {
    uint8_t* data = core->ub().data + address;
    const int size = SizeOf(dtype);
    if (order == ReduceOrder::ORDER_ONLY_INDEX) {
      memcpy(data, &result.index, sizeof result.index);
    } else {
      const bool index_first = order == ReduceOrder::ORDER_INDEX_VALUE;
      Store(dtype, &result.value, 1, data + (index_first ? size : 0));
      if (order != ReduceOrder::ORDER_ONLY_VALUE)
        memcpy(data + (index_first ? 0 : size), &result.index, size);
    }
    memset(&core->ub().taint[address], result.tainted ? 0xff : 0, ResultBytes(order));
  }
};

Reducer ReducerFor(ReduceType type, const Operand& src) {
  RequireType(src.tensor->dtype, kFloatTypes);
  return {type, src.tensor->dtype};
}

// Reduces each `width` lanes to a result. `dst.repeat_stride` counts a repeat's worth of results.
void ReduceGroups(const Reducer& reducer, const Lanes& lanes, int width, const Operand& dst,
                  const Operand& src, ReduceOrder order) {
  RequireRange("dstRepStride", dst.repeat_stride, 0, kMaxReduceStride);
  const Layout source = lanes.Lay(src, kMaxReduceStride);
  const Footprint read = lanes.Read(source);
  const std::vector<Partial> results = reducer.Groups(lanes, source, width);
  const int groups = lanes.per_repeat / width, bytes = reducer.ResultBytes(order);
  const auto address = [&](size_t result) {
    return dst.tensor->address +
           (result / groups * dst.repeat_stride * groups + result % groups) * bytes;
  };
  Footprint written;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].active) written.Add(address(i), bytes);
  }
  core->Touch(PIPE_V, kWrite, *dst.tensor, written, groups * bytes);
  if (written.MayOverlap(read)) {
    // In place is legal while no repeat reads what an earlier one wrote.
    Footprint earlier;
    size_t result = 0;
    for (const Piece& piece : lanes.pieces) {
      for (; result < static_cast<size_t>(piece.repeat * groups); ++result) {
        if (results[result].active) earlier.Add(address(result), bytes);
      }
      if (earlier.Overlaps({source.Address(piece), piece.count * source.size})) {
        Fault("illegal aliasing", "reads in repeat %ld what an earlier repeat wrote", piece.repeat);
      }
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].active) reducer.Put(results[i], order, address(i));
  }
}

int64_t WorkBytes(ReduceType type, const Extent& extent, const Lanes& lanes, int size,
                  bool with_index) {
  if (type == ReduceType::SUM)
    return extent.counted ? 0 : RoundUp(lanes.repeats * size, kBlockBytes);
  // Each round leaves a (value, index) pair per repeat. Finding the index keeps every round.
  int64_t bytes = 0;
  for (int64_t pairs = lanes.repeats;; pairs = DivideUp(2 * pairs, lanes.per_repeat)) {
    bytes += RoundUp(2 * pairs * size, kBlockBytes);
    if (!with_index || pairs == 1) return bytes;
  }
}

}  // namespace

void ReduceRepeats(Call call, ReduceType type, Extent extent, Operand dst, Operand src,
                   ReduceOrder order) {
  Enter(call);
  const Reducer reducer = ReducerFor(type, src);
  const Lanes lanes(extent, {src});
  ReduceGroups(reducer, lanes, lanes.per_repeat, dst, src, order);
  lanes.Issue(kCosts.reduce_repeat);
}

void ReduceBlocks(Call call, ReduceType type, Extent extent, Operand dst, Operand src) {
  Enter(call);
  const Reducer reducer = ReducerFor(type, src);
  const Lanes lanes(extent, {src});
  ReduceGroups(reducer, lanes, lanes.per_repeat / kRepeatBlocks, dst, src,
               ReduceOrder::ORDER_ONLY_VALUE);
  lanes.Issue(kCosts.repeat);
}

void ReduceAll(Call call, ReduceType type, Extent extent, const LocalRef& dst, Operand src,
               const LocalRef& work, bool with_index) {
  Enter(call);
  const Reducer reducer = ReducerFor(type, src);
  const Lanes lanes(extent, {src}, core->ub().size / kBlockBytes);
  if (lanes.pieces.empty()) return;
  const Layout source = lanes.Lay(src, kMaxReduceStride);
  lanes.Read(source);
  Partial total;
  uint32_t first_index = 0;
  for (Partial result : reducer.Groups(lanes, source, lanes.per_repeat)) {
    result.index += first_index;
    first_index += source.repeat_stride / source.size;
    total = reducer.Combine(total, result);
  }
  if (const int64_t bytes = WorkBytes(type, extent, lanes, source.size, with_index)) {
    core->Touch(PIPE_V, kWrite, work, {work.address, bytes});
    memset(&core->ub().taint[work.address], 0xff, bytes);
  }
  lanes.Issue(kCosts.reduce_repeat);

  // The result passes through the scalar pipe.
  const ReduceOrder order =
      with_index ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE;
  core->BuiltInSync(HardEvent::V_S);
  core->Touch(PIPE_S, kWrite, dst, {dst.address, reducer.ResultBytes(order)}, source.size);
  reducer.Put(total, order, dst.address);
  core->pipeline.Issue(PIPE_S, kCosts.scalar_local_access);
  core->BuiltInSync(HardEvent::S_V);
  core->BuiltInSync(HardEvent::S_MTE3);
}

}  // namespace ascend_model
