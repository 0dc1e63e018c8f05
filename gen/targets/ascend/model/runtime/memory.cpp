#include "memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core.h"

namespace ascend_model {

bool Footprint::Overlaps(const Footprint& other) const {
  if (!MayOverlap(other)) return false;
  for (Range mine : ranges_) {
    for (Range theirs : other.ranges_) {
      if (mine.begin < theirs.end && theirs.begin < mine.end) return true;
    }
  }
  return false;
}

Memory::History::iterator Memory::SplitAt(int64_t address) {
  const auto after = history_.upper_bound(address);
  const auto holder = std::prev(after);
  if (holder->first == address) return holder;
  const auto tail = history_.emplace_hint(after, address, holder->second);
  holder->second.end = address;
  return tail;
}

void Memory::RequireOrdered(const Access& earlier, const Access& later, int64_t address) const {
  const char* does = later.direction == kWrite ? "writes" : "reads";
  const char* did = earlier.direction == kWrite ? "writes" : "reads";
  if (earlier.block != later.block) {
    Fault("race between cores", "%s byte %ld of %s, which %s %s in block %ld%s", does, address,
          name.c_str(), Describe(earlier.call).c_str(), did, earlier.block,
          earlier.pipe == PIPE_S && earlier.direction == kWrite
              ? "; a scalar write covers its whole 64-byte cache line"
              : "");
  }
  const bool same_pipe = earlier.pipe == later.pipe;
  if (same_pipe && (earlier.number == later.number || (earlier.in_turn && later.in_turn))) return;
  if (core->pipeline.Completed(earlier.pipe, earlier.number, later.pipe)) return;
  if (core->block.auto_sync && AutoSyncOrders(earlier.pipe, later.pipe)) {
    core->pipeline.Order(earlier.pipe, later.pipe);
    ++totals.syncs[kAutomatic];
    return;
  }
  const std::string remedy = same_pipe
                                 ? std::string("PipeBarrier<PIPE_") + kPipes[later.pipe].name + ">"
                                 : "the event " + NameOf(EventBetween(earlier.pipe, later.pipe));
  Fault("race", "%s byte %ld of %s on %s while %s still %s it on %s; %s would order them", does,
        address, name.c_str(), kPipes[later.pipe].name, Describe(earlier.call).c_str(), did,
        kPipes[earlier.pipe].name, remedy.c_str());
}

void Memory::Record(Range range, const Access& access) {
  if (history_.empty()) history_[0] = {size + 1, {}};  // one over, so that `size` can be split at
  const auto first = SplitAt(range.begin);
  const auto last = first->second.end == range.end ? std::next(first) : SplitAt(range.end);
  for (auto stretch = first; stretch != last; ++stretch) {
    std::vector<Access>& accesses = stretch->second.accesses;
    Access *older = nullptr, *newer = nullptr;
    for (Access& earlier : accesses) {
      if (earlier.direction == kWrite || access.direction == kWrite) {
        RequireOrdered(earlier, access, stretch->first);
      } else if (earlier.pipe == access.pipe && earlier.block == access.block) {
        older = std::exchange(newer, &earlier);
      }
    }
    if (access.direction == kWrite || (newer && newer->number == access.number)) continue;
    if (older) {
      *older = std::exchange(*newer, access);
    } else {
      accesses.push_back(access);
    }
  }
  if (access.direction == kWrite) {
    history_.erase(std::next(first), last);
    first->second.end = range.end;
    first->second.accesses.assign(1, access);
  }
}

void Memory::Copy(int64_t address, const Memory& source, int64_t source_address, int64_t bytes) {
  memmove(data + address, source.data + source_address, bytes);
  if (source.taint.empty()) {
    memset(&taint[address], 0, bytes);
  } else {
    memmove(&taint[address], &source.taint[source_address], bytes);
  }
}

void Memory::Write(int64_t address, int bytes, uint64_t bits) {
  memcpy(data + address, &bits, bytes);
  memset(&taint[address], 0, bytes);
}

int64_t Memory::FirstTainted(int64_t address, int64_t bytes) const {
  if (taint.empty()) return -1;
  const uint8_t* first = &taint[address];
  if (!first[0] && !memcmp(first, first + 1, bytes - 1)) return -1;
  return std::find_if(first, first + bytes, [](uint8_t bits) { return bits != 0; }) - first;
}

void GlobalBuffer::RequireStorable(int64_t address, const Memory& source, int64_t source_address,
                                   int64_t bytes) const {
  const int64_t tainted = role == Role::kScratch ? -1 : source.FirstTainted(source_address, bytes);
  if (tainted < 0) return;
  Fault("uninitialised data", "stores it to byte %ld of %s, from byte %ld of %s", address + tainted,
        name.c_str(), source_address + tainted, source.name.c_str());
}

GlobalPlace Resolve(const GlobalRef& tensor) {
  if (!tensor.origin) Fault("unbound tensor", "uses a GlobalTensor before its SetGlobalBuffer");
  for (GlobalBuffer& buffer : global_buffers) {
    const int64_t start =
        reinterpret_cast<intptr_t>(tensor.origin) - reinterpret_cast<intptr_t>(buffer.data);
    if (-kGuardBytes <= start && start < buffer.size + kGuardBytes)
      return {buffer, start + tensor.offset};
  }
  Fault("out of bounds", "uses a GlobalTensor that points into none of the kernel's buffers");
}

}  // namespace ascend_model
