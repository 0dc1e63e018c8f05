#include "core.h"

#include <algorithm>

namespace ascend_model {

int64_t BlockIndex() { return core->block.index; }
int64_t BlockCount() { return core->block.count; }
bool OnCubeCore() { return core->block.kind == kCubeCore; }

Core::Core(const Block& to_run, double start)
    : block(to_run), pipeline(to_run.core, start, to_run.auto_sync) {
  for (int id = 0; id < kMemoryCount; ++id) {
    LocalMemory& memory = memories[id];
    memory.name = kMemories[id].name;
    memory.size = kMemories[id].bytes;
    if (kMemories[id].kind != block.kind) continue;
    memory.storage.assign(memory.size, 0xff);
    memory.taint.assign(memory.size, 0xff);
    memory.data = memory.storage.data();
  }
}

double Core::Finish() {
  RequireScalarsInitialised();
  pipeline.RequireFlagsLowered();
  if (select_scratch_user && ub().high_water > kSelectScratchStart) {
    Enter(*select_scratch_user);
    Fault("UB overflow", "uses UB from byte %ld on as scratch, but buffers reach byte %ld",
          kSelectScratchStart, ub().high_water);
  }
  for (int id = 0; id < kMemoryCount; ++id) {
    totals.bytes_used[id] = std::max(totals.bytes_used[id], memories[id].high_water);
  }
  return pipeline.Drain();
}

LocalMemory& Core::MemoryOf(const LocalRef& tensor) {
  const MemoryId id = kMemoryAt[static_cast<int>(tensor.position)];
  if (id == kNoMemory) Fault("unbound tensor", "uses a LocalTensor or TBuf that has no buffer");
  if (kMemories[id].kind != block.kind) {
    Fault("wrong core",
          "uses %s, which a %s core lacks; __cube__ or KERNEL_TYPE_AIC_ONLY marks a kernel for the "
          "cube cores",
          kMemories[id].name, NameOf(block.kind));
  }
  return memories[id];
}

void Core::RequireInside(const LocalRef& tensor, Range range, Direction direction,
                         int64_t alignment) {
  const Memory& memory = MemoryOf(tensor);
  const char* does = direction == kWrite ? "writes" : "reads";
  if (tensor.slot >= 0 && slots[tensor.slot].state == Slot::kFree) {
    Fault("queue misuse", "%s a tensor after %s", does,
          Describe(slots[tensor.slot].changed_by).c_str());
  }
  if (tensor.address % alignment) {
    Fault("misaligned", "%s a tensor at byte %ld of %s, which is not a multiple of %ld", does,
          tensor.address, memory.name.c_str(), alignment);
  }
  const int64_t end = std::min(tensor.end, memory.size);
  if (range.begin < tensor.begin || range.end > end) {
    Fault("out of bounds", "%s bytes %ld to %ld of a %ld-byte buffer in %s", does,
          range.begin - tensor.begin, range.end - tensor.begin, end - tensor.begin,
          memory.name.c_str());
  }
}

void Core::Touch(pipe_t pipe, Direction direction, const LocalRef& tensor,
                 const Footprint& footprint, int64_t alignment) {
  if (footprint.ranges().empty()) return;
  RequireInside(tensor, footprint.hull(), direction, alignment);
  LocalMemory& memory = MemoryOf(tensor);
  if (!(kMemories[&memory - memories].pipes >> pipe & 1)) {
    Fault("wrong memory", "runs on %s, which cannot reach %s", kPipes[pipe].name,
          memory.name.c_str());
  }
  const Access access = NextAccess(pipe, direction);
  for (Range range : footprint.ranges()) memory.Record(range, access);
}

void Core::Touch(pipe_t pipe, Direction direction, const GlobalRef& tensor,
                 const Footprint& footprint) {
  const auto [buffer, address] = Resolve(tensor);
  const char* does = direction == kWrite ? "writes" : "reads";
  const Range hull = footprint.hull();
  if (hull.begin < 0 || hull.end > buffer.size || hull.end < hull.begin) {
    Fault("out of bounds", "%s bytes %ld to %ld of %s, which has %ld", does, hull.begin, hull.end,
          buffer.name.c_str(), buffer.size);
  }
  const int64_t origin = address - tensor.offset;
  if (tensor.size >= 0 && hull.end - origin > tensor.size) {
    Fault("out of bounds",
          "%s up to byte %ld of a GlobalTensor in %s that SetGlobalBuffer gave %ld bytes", does,
          hull.end - origin, buffer.name.c_str(), tensor.size);
  }
  if (buffer.role == Role::kInput) {
    if (direction == kWrite) Fault("read-only buffer", "writes the input %s", buffer.name.c_str());
    return;
  }
  const Access access = NextAccess(pipe, direction);
  for (Range range : footprint.ranges()) buffer.Record(range, access);
}

void Core::IssueCopy(pipe_t pipe, int64_t rows, int64_t bytes) {
  const double row = RoundUp(bytes, kBlockBytes) / block.bytes_per_cycle;
  pipeline.Issue(pipe, kCosts.copy_start + rows * std::max(row, kCosts.copy_row));
}

}  // namespace ascend_model
