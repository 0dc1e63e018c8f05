// The TPipe: its buffers, queues and event ids. Also flags and barriers written by hand.
#include <algorithm>

#include "core.h"

namespace ascend_model {
namespace {

void RequirePipe() {
  if (!core->has_pipe) Fault("no TPipe", "needs a live TPipe");
}

EventPool& PoolOf(HardEvent event) { return core->event_pools[static_cast<int>(event)]; }

void RequireEvent(HardEvent event) {
  if (kPipes[SourceOf(event)].kinds & kPipes[TargetOf(event)].kinds & core->block.kind) return;
  Fault("wrong core", "uses %s, which a %s core lacks", NameOf(event).c_str(),
        NameOf(core->block.kind));
}

int LowestFreeId(HardEvent event) {
  RequirePipe();
  RequireEvent(event);
  for (int id = 0; id < kEventIds; ++id) {
    if (!(PoolOf(event).taken >> id & 1)) return id;
  }
  Fault("out of event ids",
        "needs an id for %s, and all %d are taken; a freed queue buffer holds one until it is used "
        "again",
        NameOf(event).c_str(), kEventIds);
}

void RequireUsableId(HardEvent event, int id) {
  RequireEvent(event);
  RequireRange("event id", id, 0, kEventIds - 1);
  if (id >= kHandManagedEventIds && !(PoolOf(event).ever_given >> id & 1)) {
    Fault("reserved event id", "uses id %d; ids chosen by hand end at %d", id,
          kHandManagedEventIds - 1);
  }
}

void SetSlotFlag(Slot& slot, HardEvent event) {
  slot.event_id = LowestFreeId(event);
  PoolOf(event).taken |= 1 << slot.event_id;
  core->pipeline.Set(event, slot.event_id, kQueuePair);
}

void WaitSlotFlag(Slot& slot, HardEvent event) {
  if (slot.event_id < 0) return;
  core->pipeline.Wait(event, slot.event_id);
  PoolOf(event).taken &= ~(1 << slot.event_id);
  slot.event_id = -1;
}

void ChangeState(Slot& slot, Slot::State state) {
  slot.state = state;
  slot.changed_by = whereabouts.call;
}

Queue& QueueAt(int handle) {
  if (handle < 0 || handle >= static_cast<int>(core->queues.size()) || !core->queues[handle].open) {
    Fault("queue misuse", "uses a queue that has had no InitBuffer from the live TPipe");
  }
  return core->queues[handle];
}

Slot& HeldSlot(int handle, const LocalRef& tensor) {
  if (tensor.slot < 0 || core->slots[tensor.slot].queue != handle) {
    Fault("queue misuse", "is given a tensor that this queue did not allocate");
  }
  Slot& slot = core->slots[tensor.slot];
  if (slot.state != Slot::kHeld) {
    Fault("queue misuse", "is given a tensor that %s has given up",
          Describe(slot.changed_by).c_str());
  }
  return slot;
}

LocalRef Reserve(TPosition position, int64_t bytes) {
  RequirePipe();
  RequireRange("a length of", bytes, 1, UINT32_MAX);
  if (++core->buffer_count > kMaxBuffers)
    Fault("too many buffers", "passes the limit of %d", kMaxBuffers);
  LocalMemory& memory = core->MemoryOf({position});
  const int64_t address = memory.allocated;
  memory.allocated += RoundUp(bytes, kBlockBytes);
  return PlaceTensor(whereabouts.call, position, address, memory.allocated - address);
}

}  // namespace

void OpenPipe(Call call) {
  Enter(call);
  if (core->has_pipe) Fault("second TPipe", "is made while another is live");
  core->has_pipe = true;
  for (int id = 0; OnCubeCore() && id < kReservedCubeEvents; ++id) {
    core->pipeline.Set(HardEvent::M_MTE1, TakeEventId(call, HardEvent::M_MTE1, true), kBuiltInPair);
  }
}

void ClosePipe(Call call) {
  for (const Slot& slot : core->slots) {
    if (slot.state != Slot::kEnqueued) continue;
    Enter(slot.changed_by);
    Fault("queue misuse", "has no matching DeQue");
  }
  for (size_t handle = 0; handle < core->queues.size(); ++handle) {
    if (core->queues[handle].open) FreeEvents(call, handle);
    core->queues[handle].open = false;
  }
  for (int id = 0; OnCubeCore() && id < kReservedCubeEvents; ++id)
    AwaitFlag(call, HardEvent::M_MTE1, id);
  core->pipeline.Drain();
  core->has_pipe = false;
  core->buffer_count = 0;
  for (LocalMemory& memory : core->memories) memory.allocated = 0;
  for (EventPool& pool : core->event_pools) pool = {};
}

LocalRef PlaceTensor(Call call, TPosition position, int64_t address, int64_t bytes) {
  Enter(call);
  const LocalRef tensor = {position, kU8, -1, address, address, address + bytes};
  LocalMemory& memory = core->MemoryOf(tensor);
  if (tensor.end > memory.size) {
    Fault((memory.name + " overflow").c_str(), "reaches byte %ld of %ld", tensor.end, memory.size);
  }
  memory.high_water = std::max(memory.high_water, tensor.end);
  return tensor;
}

LocalRef InitPlainBuffer(Call call, TPosition position, int64_t bytes) {
  Enter(call);
  return Reserve(position, bytes);
}

LocalRef SliceBuffer(Call call, const LocalRef& buffer, int64_t offset, int64_t bytes) {
  Enter(call);
  LocalRef slice = buffer;
  slice.begin = slice.address += offset;
  core->RequireInside(buffer, {slice.begin, slice.begin + bytes}, kRead, kBlockBytes);
  slice.end = slice.begin + RoundUp(bytes, kBlockBytes);
  return slice;
}

int InitQueue(Call call, TPosition source, TPosition destination, int depth, int64_t buffers,
              int64_t bytes) {
  Enter(call);
  RequireRange("a buffer count of", buffers, 1, kMaxBuffers);
  for (const QueueFacts& facts : kQueues) {
    if (facts.source != source || facts.destination != destination) continue;
    const int handle = core->queues.size();
    core->queues.push_back({EventBetween(facts.producer, facts.consumer),
                            EventBetween(facts.consumer, facts.producer), depth,
                            static_cast<int>(core->slots.size()), static_cast<int>(buffers)});
    for (int i = 0; i < buffers; ++i) {
      LocalRef tensor = Reserve(facts.held_at, bytes);
      tensor.slot = core->slots.size();
      core->slots.push_back({Slot::kFree, handle, tensor, call});
    }
    return handle;
  }
  Fault("queue misuse",
        "is given a queue at a position that has no events; use a TBuf for VECCALC");
}

LocalRef Allocate(Call call, int handle) {
  Enter(call);
  Queue& queue = QueueAt(handle);
  for (int tried = 0; tried < queue.slot_count; ++tried) {
    Slot& slot = core->slots[queue.first_slot + queue.cursor];
    queue.cursor = (queue.cursor + 1) % queue.slot_count;
    if (slot.state != Slot::kFree) continue;
    WaitSlotFlag(slot, queue.emptied);
    ChangeState(slot, Slot::kHeld);
    return slot.tensor;
  }
  Fault("deadlock", "finds none of the queue's %d buffers free; one has been in use since %s",
        queue.slot_count,
        Describe(core->slots[queue.first_slot + queue.cursor].changed_by).c_str());
}

void Enqueue(Call call, int handle, const LocalRef& tensor) {
  Enter(call);
  Queue& queue = QueueAt(handle);
  Slot& slot = HeldSlot(handle, tensor);
  if (static_cast<int>(queue.enqueued.size()) == queue.depth) {
    Fault("queue misuse", "exceeds the queue's depth of %d", queue.depth);
  }
  SetSlotFlag(slot, queue.filled);
  ChangeState(slot, Slot::kEnqueued);
  queue.enqueued.push_back(tensor.slot);
}

LocalRef Dequeue(Call call, int handle) {
  Enter(call);
  Queue& queue = QueueAt(handle);
  if (queue.enqueued.empty()) Fault("queue misuse", "finds the queue empty");
  Slot& slot = core->slots[queue.enqueued.front()];
  queue.enqueued.erase(queue.enqueued.begin());
  WaitSlotFlag(slot, queue.filled);
  ChangeState(slot, Slot::kHeld);
  return slot.tensor;
}

void Free(Call call, int handle, const LocalRef& tensor) {
  Enter(call);
  const Queue& queue = QueueAt(handle);
  Slot& slot = HeldSlot(handle, tensor);
  SetSlotFlag(slot, queue.emptied);
  ChangeState(slot, Slot::kFree);
}

void FreeEvents(Call call, int handle) {
  Enter(call);
  const Queue& queue = QueueAt(handle);
  for (int i = 0; i < queue.slot_count; ++i) {
    Slot& slot = core->slots[queue.first_slot + i];
    if (slot.state == Slot::kFree) WaitSlotFlag(slot, queue.emptied);
  }
}

QueueState InspectQueue(Call call, int handle) {
  Enter(call);
  const Queue& queue = QueueAt(handle);
  QueueState state = {static_cast<int>(queue.enqueued.size()), 0};
  for (int i = 0; i < queue.slot_count; ++i)
    state.idle += core->slots[queue.first_slot + i].state == Slot::kFree;
  return state;
}

int TakeEventId(Call call, HardEvent event, bool keep) {
  Enter(call);
  const int id = LowestFreeId(event);
  PoolOf(event).ever_given |= 1 << id;
  if (keep) PoolOf(event).taken |= 1 << id;
  return id;
}

void ReleaseEventId(Call call, HardEvent event, int id) {
  Enter(call);
  RequireRange("event id", id, 0, kEventIds - 1);
  if (!(PoolOf(event).taken >> id & 1))
    Fault("event misuse", "is given %s id %d, which is not allocated", NameOf(event).c_str(), id);
  PoolOf(event).taken &= ~(1 << id);
}

void RaiseFlag(Call call, HardEvent event, int id) {
  Enter(call);
  RequireUsableId(event, id);
  core->pipeline.Set(event, id, kFlagPair);
}

void AwaitFlag(Call call, HardEvent event, int id) {
  Enter(call);
  RequireUsableId(event, id);
  core->pipeline.Wait(event, id);
}

void Core::BuiltInSync(HardEvent event) {
  const int id = LowestFreeId(event);
  pipeline.Set(event, id, kBuiltInPair);
  pipeline.Wait(event, id);
}

void Barrier(Call call, pipe_t pipe) {
  Enter(call);
  ++totals.syncs[pipe == PIPE_ALL ? kAllBarrier : kPipeBarrier];
  if (pipe == PIPE_ALL) {
    core->pipeline.Drain();
  } else if (pipe == PIPE_S || !(kPipes[pipe].kinds & core->block.kind)) {
    Fault("illegal barrier", "cannot take PIPE_%s on a %s core", kPipes[pipe].name,
          NameOf(core->block.kind));
  } else {
    core->pipeline.Order(pipe, pipe);
  }
}

}  // namespace ascend_model
