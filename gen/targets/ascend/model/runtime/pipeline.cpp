#include "pipeline.h"

#include <algorithm>

namespace ascend_model {

std::string NameOf(HardEvent event) {
  return std::string(kPipes[SourceOf(event)].name) + "_" + kPipes[TargetOf(event)].name;
}

Pipeline::Pipeline(int core, double start, bool trusts_issue_order)
    : core_(core), trusts_issue_order_(trusts_issue_order) {
  free_at_.fill(start);
  done_at_.fill(start);
}

bool Pipeline::Completed(pipe_t earlier, int64_t number, pipe_t later) const {
  return (earlier == PIPE_S && later == PIPE_S) || KnownTo(later, earlier) >= number;
}

int64_t Pipeline::KnownTo(pipe_t pipe, pipe_t other) const {
  const bool through_scalar = trusts_issue_order_ && other != PIPE_S;
  return std::max(known_[pipe][other], through_scalar ? known_[PIPE_S][other] : 0);
}

void Pipeline::Issue(pipe_t pipe, double cycles) {
  ++issued_[pipe];
  free_at_[PIPE_S] += kCosts.issue;
  totals.busy[PIPE_S] += kCosts.issue;
  const double start = std::max(free_at_[pipe], free_at_[PIPE_S]);
  free_at_[pipe] = start + cycles;
  done_at_[pipe] = free_at_[pipe] + kPipes[pipe].latency;
  totals.busy[pipe] += cycles;
  if (!totals.trace) return;
  const Call& call = whereabouts.call;
  fprintf(totals.trace,
          ",\n"
          R"({"name":"%s","ph":"X","pid":%d,"tid":%d,"ts":%.4f,"dur":%.4f,)"
          R"("args":{"kernel":"%s","line":%d}})",
          call.name, core_, pipe, start / kCosts.cycles_per_microsecond,
          cycles / kCosts.cycles_per_microsecond, whereabouts.kernel, call.site.line);
}

Pipeline::Signal Pipeline::Snapshot(pipe_t pipe) const {
  Signal signal = {
      {}, std::max({done_at_[pipe], free_at_[pipe], free_at_[PIPE_S]}), whereabouts.call};
  for (int other = 0; other < kPipeCount; ++other) {
    signal.clock[other] = KnownTo(pipe, pipe_t(other));
  }
  signal.clock[pipe] = issued_[pipe];
  return signal;
}

void Pipeline::Receive(pipe_t pipe, const Signal& signal) {
  for (int other = 0; other < kPipeCount; ++other) {
    known_[pipe][other] = std::max(known_[pipe][other], signal.clock[other]);
  }
  free_at_[pipe] = std::max(free_at_[pipe], signal.time);
}

void Pipeline::Set(HardEvent event, int id, SyncKind kind) {
  std::optional<Signal>& flag = flags_[static_cast<int>(event)][id];
  if (flag) {
    Fault("flag set twice", "sets %s id %d, which %s set and nothing has waited for",
          NameOf(event).c_str(), id, Describe(flag->call).c_str());
  }
  flag = Snapshot(SourceOf(event));
  ++totals.syncs[kind];
}

void Pipeline::Wait(HardEvent event, int id) {
  std::optional<Signal>& flag = flags_[static_cast<int>(event)][id];
  if (!flag) Fault("deadlock", "waits for %s id %d, which is not set", NameOf(event).c_str(), id);
  Receive(TargetOf(event), *flag);
  flag.reset();
}

void Pipeline::Order(pipe_t earlier, pipe_t later) { Receive(later, Snapshot(earlier)); }

double Pipeline::Drain() {
  for (int pipe = 0; pipe < kPipeCount; ++pipe) Order(pipe_t(pipe), PIPE_S);
  for (int pipe = 0; pipe < kPipeCount; ++pipe) Order(PIPE_S, pipe_t(pipe));
  return free_at_[PIPE_S];
}

void Pipeline::RequireFlagsLowered() const {
  for (int event = 0; event < kPipeCount * kPipeCount; ++event) {
    for (int id = 0; id < kEventIds; ++id) {
      if (!flags_[event][id]) continue;
      Enter(flags_[event][id]->call);
      Fault("unpaired flag", "sets %s id %d, and the kernel ends without waiting for it",
            NameOf(HardEvent(event)).c_str(), id);
    }
  }
}

}  // namespace ascend_model
