// The pipes of one core: what is known to be complete, and when in modelled time.
//
// The model runs instructions one by one in program order. Vector clocks tell whether the device,
// whose pipes run concurrently, would be bound to the same order.
#pragma once

#include <array>
#include <cstdio>
#include <optional>

#include "fault.h"

namespace ascend_model {

enum SyncKind {
  kPipeBarrier,
  kAllBarrier,
  kFlagPair,
  kQueuePair,
  kBuiltInPair,
  kAutomatic,
  kSyncKinds
};
constexpr const char* kSyncNames[kSyncKinds] = {"barriers",    "all_barriers",   "flags",
                                                "queue_flags", "built_in_flags", "automatic"};

// Sums over every block of every launch.
struct Totals {
  double busy[kPipeCount] = {};
  int64_t syncs[kSyncKinds] = {};
  int64_t bytes_used[kMemoryCount] = {};
  FILE* trace = nullptr;
};
inline Totals totals;

std::string NameOf(HardEvent event);

class Pipeline {
 public:
  // The scalar pipe issues every instruction, so what it has waited for should precede them all.
  // Hand-written kernels lean on that, but it is not among the documented orders.
  Pipeline(int core, double start, bool trusts_issue_order);

  // Instructions are numbered from 1 on each pipe.
  int64_t NextNumber(pipe_t pipe) const { return issued_[pipe] + 1; }
  bool Completed(pipe_t earlier, int64_t number, pipe_t later) const;
  void Issue(pipe_t pipe, double cycles);

  void Set(HardEvent event, int id, SyncKind kind);
  void Wait(HardEvent event, int id);
  // Makes `later` wait for all that `earlier` has been given, without using a flag.
  void Order(pipe_t earlier, pipe_t later);
  // Waits for every pipe, and returns the time.
  double Drain();
  void RequireFlagsLowered() const;

 private:
  // How many instructions of each pipe are complete.
  using Clock = std::array<int64_t, kPipeCount>;
  struct Signal {
    Clock clock;
    double time;
    Call call;
  };

  int64_t KnownTo(pipe_t pipe, pipe_t other) const;
  Signal Snapshot(pipe_t pipe) const;
  void Receive(pipe_t pipe, const Signal& signal);

  int core_;
  bool trusts_issue_order_;
  Clock issued_ = {};
  std::array<Clock, kPipeCount> known_ = {};  // when each pipe's next instruction starts
  std::array<double, kPipeCount> free_at_, done_at_;
  std::optional<Signal> flags_[kPipeCount * kPipeCount][kEventIds];
};

}  // namespace ascend_model
