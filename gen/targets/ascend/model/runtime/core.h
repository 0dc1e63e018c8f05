// The state of the core that runs the current block, and the checks on each memory access.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "memory.h"
#include "pipeline.h"

namespace ascend_model {

struct Block {
  int64_t index, count;
  CoreKind kind;
  int core;
  double bytes_per_cycle;  // of each copy pipe
  bool auto_sync;
};

// One buffer of a queue.
struct Slot {
  enum State { kFree, kHeld, kEnqueued } state;
  int queue;
  LocalRef tensor;
  Call changed_by;
  int event_id = -1;  // of the flag that EnQue or FreeTensor raised
};

struct Queue {
  HardEvent filled, emptied;
  int depth, first_slot, slot_count;
  bool open = true;  // false once its TPipe has ended
  int cursor = 0;
  std::vector<int> enqueued = {};
};

struct EventPool {
  uint8_t taken = 0, ever_given = 0;  // a bit for each id
};

// A line of the scalar pipe's cache of global memory, which copies bypass.
struct CachedLine {
  std::optional<Call> dirtied_by;
  std::optional<Call> outdated_by;
};

struct LocalMemory : Memory {
  std::vector<uint8_t> storage;
  int64_t allocated = 0;
  int64_t high_water = 0;
};

struct Core {
  Core(const Block& block, double start);
  // Checks what must hold when the kernel returns, and gives the time.
  double Finish();

  LocalMemory& ub() { return memories[kUnifiedBuffer]; }
  LocalMemory& MemoryOf(const LocalRef& tensor);

  // Checks that the tensor may be used and holds these bytes.
  void RequireInside(const LocalRef& tensor, Range range, Direction direction, int64_t alignment);
  // The same, and records the access as part of the pipe's next instruction.
  void Touch(pipe_t pipe, Direction direction, const LocalRef& tensor, const Footprint& footprint,
             int64_t alignment = kBlockBytes);
  void Touch(pipe_t pipe, Direction direction, const GlobalRef& tensor, const Footprint& footprint);
  Access NextAccess(pipe_t pipe, Direction direction) const {
    return {whereabouts.call, block.index, pipeline.NextNumber(pipe), pipe, direction};
  }
  void IssueCopy(pipe_t pipe, int64_t rows, int64_t bytes);
  // A set and wait on a fetched id, as some API calls contain.
  void BuiltInSync(HardEvent event);

  Block block;
  Pipeline pipeline;
  LocalMemory memories[kMemoryCount];

  bool has_pipe = false;
  int buffer_count = 0;
  std::vector<Slot> slots;
  std::vector<Queue> queues;
  EventPool event_pools[kPipeCount * kPipeCount];

  std::map<std::pair<const GlobalBuffer*, int64_t>, CachedLine> scalar_cache;
  bool counter_mode = false;
  uint64_t mask[2] = {~uint64_t{0}, ~uint64_t{0}};
  std::optional<uint64_t> padding_value;
  std::optional<float> dequant_scale;
  std::optional<Call> select_scratch_user;
};

inline Core* core = nullptr;

}  // namespace ascend_model
