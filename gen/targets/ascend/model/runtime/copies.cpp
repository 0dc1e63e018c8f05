// Copies between global memory and the chip, and single elements read or written by the scalar
// pipe.
#include <algorithm>
#include <cstring>

#include "core.h"

namespace ascend_model {
namespace {

constexpr int64_t kMaxRows = 4095;
constexpr int64_t kMaxRowBytes = (1 << 21) - 1;

int64_t RowBytes(const Rows& rows, DType dtype) {
  RequireRange("blockCount", rows.count, 0, kMaxRows);
  if (rows.unit == Rows::kBlocks) return rows.length * kBlockBytes;
  if (rows.unit == Rows::kElementsRoundedDown) {
    RequireRange("count", rows.length, 0, kMaxRowBytes / SizeOf(dtype));
    return rows.length * SizeOf(dtype) / kBlockBytes * kBlockBytes;
  }
  RequireRange("blockLen", rows.length, 0, kMaxRowBytes);
  if (rows.length % SizeOf(dtype)) {
    Fault("misaligned", "has blockLen %ld, which is not a whole number of %s", rows.length,
          kTypes[dtype].name);
  }
  return rows.length;
}

struct Strided {
  int64_t start, bytes, gap;

  int64_t Row(int64_t row) const { return start + row * (bytes + gap); }
  Footprint Cover(int64_t rows) const {
    Footprint footprint;
    for (int64_t row = 0; row < rows; ++row) footprint.Add(Row(row), bytes);
    return footprint;
  }
};

// A copy does not see the scalar pipe's cache.
void BypassScalarCache(const GlobalBuffer& buffer, const Footprint& footprint,
                       Direction direction) {
  auto& cache = core->scalar_cache;
  if (cache.empty()) return;
  for (Range range : footprint.ranges()) {
    const auto last = cache.lower_bound({&buffer, DivideUp(range.end, kCacheLineBytes)});
    for (auto line = cache.lower_bound({&buffer, range.begin / kCacheLineBytes}); line != last;
         ++line) {
      if (line->second.dirtied_by) {
        Fault("stale cache",
              "touches a line of %s that %s left in the scalar cache; DataCacheCleanAndInvalid "
              "writes it out",
              buffer.name.c_str(), Describe(*line->second.dirtied_by).c_str());
      }
      if (direction == kWrite) line->second.outdated_by = whereabouts.call;
    }
  }
}

Strided TouchGlobalRows(pipe_t pipe, Direction direction, const GlobalRef& tensor, const Rows& rows,
                        int64_t bytes) {
  const auto [buffer, address] = Resolve(tensor);
  if (rows.unit != Rows::kBytes && address % SizeOf(tensor.dtype)) {
    Fault("misaligned", "starts at byte %ld of %s, inside an element", address,
          buffer.name.c_str());
  }
  const int64_t gap = direction == kRead ? rows.source_gap : rows.destination_gap;
  const Strided strided = {address, bytes, rows.unit == Rows::kBytes ? gap : gap * kBlockBytes};
  const Footprint footprint = strided.Cover(rows.count);
  core->Touch(pipe, direction, tensor, footprint);
  BypassScalarCache(buffer, footprint, direction);
  return strided;
}

// Fills what lies around a loaded row, of which `data` is the part that came from global memory.
void PadRow(Memory& memory, Range row, Range data, int size, const Padding& padding) {
  const auto value = padding.has_value ? std::optional(padding.value) : core->padding_value;
  for (Range side : {Range{row.begin, data.begin}, Range{data.end, row.end}}) {
    for (int64_t address = side.begin; address < side.end; address += size) {
      if (padding.left == 0 && padding.right == 0) {
        // Without explicit padding the hardware repeats the row's first element.
        memory.Copy(address, memory, data.begin, size);
      } else {
        const uint64_t bits = value.value_or(~uint64_t{0});
        memcpy(memory.data + address, &bits, size);
        memset(&memory.taint[address], value ? 0 : 0xff, size);
      }
    }
  }
}

uint64_t ReadElement(const Memory& memory, int64_t address, int size) {
  if (memory.FirstTainted(address, size) >= 0) {
    Fault("uninitialised data", "reads it from byte %ld of %s", address, memory.name.c_str());
  }
  uint64_t bits = 0;
  memcpy(&bits, memory.data + address, size);
  return bits;
}

void AccessThroughCache(const GlobalRef& element, Direction direction) {
  const auto [buffer, address] = Resolve(element);
  core->Touch(PIPE_S, direction, element, {address, SizeOf(element.dtype)});
  const int64_t number = address / kCacheLineBytes;
  const auto [entry, missed] = core->scalar_cache.try_emplace({&buffer, number});
  CachedLine& line = entry->second;
  if (line.outdated_by) {
    Fault(
        "stale cache",
        "uses a cached line of %s that %s has since overwritten; DataCacheCleanAndInvalid drops it",
        buffer.name.c_str(), Describe(*line.outdated_by).c_str());
  }
  if (direction == kWrite) {
    line.dirtied_by = whereabouts.call;
    const int64_t start = number * kCacheLineBytes;
    buffer.Record({start, std::min(start + kCacheLineBytes, buffer.size)},
                  core->NextAccess(PIPE_S, kWrite));
  }
  core->pipeline.Issue(PIPE_S, missed ? kCosts.scalar_cache_miss : kCosts.scalar_local_access);
}

Memory& AccessLocalElement(const LocalRef& element, Direction direction) {
  const int size = SizeOf(element.dtype);
  core->Touch(PIPE_S, direction, element, {element.address, size}, size);
  core->pipeline.Issue(PIPE_S, kCosts.scalar_local_access);
  return core->MemoryOf(element);
}

}  // namespace

void SetPaddingRegister(uint64_t bits) { core->padding_value = bits; }

void CopyIn(Call call, const LocalRef& dst, const GlobalRef& src, Rows rows, Padding padding) {
  Enter(call);
  const int size = SizeOf(dst.dtype);
  const int64_t bytes = RowBytes(rows, dst.dtype);
  RequireRange("leftPadding", padding.left, 0, kBlockBytes / size);
  RequireRange("rightPadding", padding.right, 0, kBlockBytes / size);
  if (size == 8 && padding.has_value) RequireRange("a 64-bit paddingValue of", padding.value, 0, 0);
  if (rows.count == 0 || bytes == 0) return;

  const int64_t padded = RoundUp((padding.left + padding.right) * size + bytes, kBlockBytes);
  const Strided to = {dst.address, padded, rows.destination_gap * kBlockBytes};
  const Strided from = TouchGlobalRows(PIPE_MTE2, kRead, src, rows, bytes);
  core->Touch(PIPE_MTE2, kWrite, dst, to.Cover(rows.count));
  Memory& local = core->MemoryOf(dst);
  const Memory& global = Resolve(src).buffer;
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t start = to.Row(row) + padding.left * size;
    local.Copy(start, global, from.Row(row), bytes);
    PadRow(local, {to.Row(row), to.Row(row) + padded}, {start, start + bytes}, size, padding);
  }
  core->IssueCopy(PIPE_MTE2, rows.count, bytes);
}

void CopyOut(Call call, const GlobalRef& dst, const LocalRef& src, Rows rows) {
  Enter(call);
  const int64_t bytes = RowBytes(rows, src.dtype);
  if (rows.count == 0 || bytes == 0) return;

  const int64_t tail = RoundUp(bytes, kBlockBytes) - bytes;
  const Strided from = {src.address, bytes, tail + rows.source_gap * kBlockBytes};
  core->Touch(PIPE_MTE3, kRead, src, from.Cover(rows.count));
  const Strided to = TouchGlobalRows(PIPE_MTE3, kWrite, dst, rows, bytes);
  const Memory& local = core->MemoryOf(src);
  GlobalBuffer& global = Resolve(dst).buffer;
  for (int64_t row = 0; row < rows.count; ++row) {
    global.RequireStorable(to.Row(row), local, from.Row(row), bytes);
    global.Copy(to.Row(row), local, from.Row(row), bytes);
  }
  core->IssueCopy(PIPE_MTE3, rows.count, bytes);
}

void CopyLocal(Call call, const LocalRef& dst, const LocalRef& src, Rows rows) {
  Enter(call);
  const int64_t bytes = RowBytes(rows, src.dtype);
  if (rows.count == 0 || bytes == 0) return;

  const Strided from = {src.address, bytes, rows.source_gap * kBlockBytes};
  const Strided to = {dst.address, bytes, rows.destination_gap * kBlockBytes};
  const Footprint read = from.Cover(rows.count), written = to.Cover(rows.count);
  // From UB to UB, the vector unit does the copying.
  core->Touch(PIPE_V, kRead, src, read);
  core->Touch(PIPE_V, kWrite, dst, written);
  if ((from.start != to.start || from.gap != to.gap) && read.Overlaps(written)) {
    Fault("illegal aliasing", "has a destination that partly overlaps its source");
  }
  for (int64_t row = 0; row < rows.count; ++row)
    core->ub().Copy(to.Row(row), core->ub(), from.Row(row), bytes);
  core->pipeline.Issue(
      PIPE_V, kCosts.vector_start + rows.count * DivideUp(bytes, kRepeatBytes) * kCosts.repeat);
}

uint64_t ReadLocal(Call call, const LocalRef& element) {
  whereabouts.call = call;
  const Memory& memory = AccessLocalElement(element, kRead);
  const int size = SizeOf(element.dtype);
  if (memory.FirstTainted(element.address, size) < 0) {
    return ReadElement(memory, element.address, size);
  }
  uninitialised_read = {call, element.address};
  return 0;
}

void WriteLocal(Call call, const LocalRef& element, uint64_t bits) {
  whereabouts.call = call;
  Memory& memory = AccessLocalElement(element, kWrite);
  memory.Write(element.address, SizeOf(element.dtype), bits);
  if (uninitialised_read) memset(&memory.taint[element.address], 0xff, SizeOf(element.dtype));
  uninitialised_read.reset();
}

uint64_t ReadGlobal(Call call, const GlobalRef& element) {
  Enter(call);
  AccessThroughCache(element, kRead);
  const auto [buffer, address] = Resolve(element);
  return ReadElement(buffer, address, SizeOf(element.dtype));
}

void WriteGlobal(Call call, const GlobalRef& element, uint64_t bits) {
  Enter(call);
  AccessThroughCache(element, kWrite);
  const auto [buffer, address] = Resolve(element);
  buffer.Write(address, SizeOf(element.dtype), bits);
}

void CleanScalarCache(Call call, const GlobalRef& element, bool every_line) {
  Enter(call);
  if (every_line) {
    core->scalar_cache.clear();
  } else {
    const auto [buffer, address] = Resolve(element);
    core->scalar_cache.erase({&buffer, address / kCacheLineBytes});
  }
  core->pipeline.Issue(PIPE_S, kCosts.scalar_cache_miss);
}

}  // namespace ascend_model
