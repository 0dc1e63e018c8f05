// Loads a library of kernels and runs the job that simulator.py writes to standard input:
//
//   options CORES AUTO_SYNC TRACE
//   buffer ROLE BYTES NAME               its contents are the file named by its number
//   launch KERNEL ON_CUBE BLOCKS COUNT   then COUNT arguments: "b NUMBER" or "i INTEGER"
//
// It writes report.json, and trace.json if asked. A fault goes to standard error.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstring>
#include <memory>

#include "../include/api/entry.h"
#include "core.h"

namespace ascend_model {
namespace {

struct Job {
  int CubeCores() const { return DivideUp(cores, kVectorCoresPerCube); }

  void* library;
  int cores = 1;
  int auto_sync = 0;
  int kinds = 0;  // of core, that the launches used
  double cycles = 0;
  double core_cycles = 0;  // each launch's time, times the cores that it used
};

void RequireFields(int read, int wanted) {
  if (read != wanted) Fault("bad job", "a line has %d of its %d fields", read, wanted);
}

void ReadOptions(Job& job) {
  int trace;
  RequireFields(scanf("%d %d %d", &job.cores, &job.auto_sync, &trace), 3);
  if (!trace) return;
  totals.trace = fopen("trace.json", "w");
  if (!totals.trace) Fault("bad job", "cannot write the trace: %s", strerror(errno));
  fputs(R"({"displayTimeUnit":"ns","traceEvents":[)", totals.trace);
  // Cube cores are numbered after the vector cores.
  for (int index = 0; index < job.cores + job.CubeCores(); ++index) {
    const CoreKind kind = index < job.cores ? kVectorCore : kCubeCore;
    fprintf(totals.trace,
            R"(%s{"name":"process_name","ph":"M","pid":%d,"args":{"name":"%s core %d"}})",
            index ? ",\n" : "\n", index, NameOf(kind), index % job.cores);
    for (int pipe = 0; pipe < kPipeCount; ++pipe) {
      if (!(kPipes[pipe].kinds & kind)) continue;
      fprintf(totals.trace,
              ",\n"
              R"({"name":"thread_name","ph":"M","pid":%d,"tid":%d,"args":{"name":"%s"}})",
              index, pipe, kPipes[pipe].name);
    }
  }
}

void MapBuffer() {
  GlobalBuffer buffer;
  char role, name[256];
  RequireFields(scanf(" %c %" SCNd64 " %255s", &role, &buffer.size, name), 3);
  buffer.role = Role(role);
  buffer.name = name;
  void* space = mmap(nullptr, buffer.size + 2 * kGuardBytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  buffer.data = static_cast<uint8_t*>(space) + kGuardBytes;
  const int file = open(std::to_string(global_buffers.size()).c_str(), O_RDWR);
  const int protection = buffer.role == Role::kInput ? PROT_READ : PROT_READ | PROT_WRITE;
  if (space == MAP_FAILED || (buffer.size && mmap(buffer.data, buffer.size, protection,
                                                  MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)) {
    Fault("bad job", "cannot map %s: %s", name, strerror(errno));
  }
  close(file);
  if (buffer.role != Role::kInput)
    buffer.taint.assign(buffer.size, buffer.role == Role::kUpdated ? 0 : 0xff);
  global_buffers.push_back(std::move(buffer));
}

std::vector<uint64_t> ReadArguments(const char* kernel, const Entry& entry, int count) {
  int wanted = 0;
  while (entry.parameters[wanted].kind != Parameter::kEnd) ++wanted;
  if (count != wanted) Fault("bad launch", "%s takes %d arguments, not %d", kernel, wanted, count);
  std::vector<uint64_t> arguments;
  for (int i = 0; i < count; ++i) {
    char tag;
    int64_t value;
    RequireFields(scanf(" %c %" SCNd64, &tag, &value), 2);
    const auto [kind, bytes] = entry.parameters[i];
    if ((tag == 'b') != (kind == Parameter::kPointer)) {
      Fault("bad launch", "argument %d of %s must be %s", i + 1, kernel,
            tag == 'b' ? "an integer" : "a buffer");
    }
    const int64_t excess = value >> std::min(63, 8 * bytes - (kind == Parameter::kSigned));
    if (excess != 0 && !(kind == Parameter::kSigned && excess == -1)) {
      Fault("parameter out of range", "argument %d of %s is %ld, which its %d-bit type cannot hold",
            i + 1, kernel, value, 8 * bytes);
    }
    arguments.push_back(tag == 'b' ? reinterpret_cast<uintptr_t>(global_buffers[value].data)
                                   : value);
  }
  return arguments;
}

void RunLaunch(Job& job) {
  char kernel[1024];
  int64_t blocks;
  int on_cube, count;
  RequireFields(scanf("%1023s %d %" SCNd64 " %d", kernel, &on_cube, &blocks, &count), 4);
  const auto* entry = static_cast<const Entry*>(
      dlsym(job.library, (std::string("ascend_model_entry_") + kernel).c_str()));
  if (!entry) Fault("bad launch", "there is no kernel %s", kernel);
  const std::vector<uint64_t> arguments = ReadArguments(kernel, *entry, count);
  if (blocks == 0) return;

  const CoreKind kind = on_cube ? kCubeCore : kVectorCore;
  job.kinds |= kind;
  const int cores = std::min<int64_t>(blocks, on_cube ? job.CubeCores() : job.cores);
  const double bandwidth =
      std::min(kCosts.pipe_bytes_per_cycle, kCosts.chip_bytes_per_cycle / cores);
  std::vector<double> clocks(cores, job.cycles);
  for (int64_t index = 0; index < blocks; ++index) {
    const int place = index % cores;
    whereabouts = {kernel, index};
    const auto running =
        std::make_unique<Core>(Block{index, blocks, kind, on_cube * job.cores + place, bandwidth,
                                     job.auto_sync && !on_cube},
                               clocks[place]);
    core = running.get();
    entry->run(arguments.data());
    clocks[place] = core->Finish();
  }
  whereabouts = {};
  for (GlobalBuffer& buffer : global_buffers) buffer.ForgetAccesses();
  const double end = *std::max_element(clocks.begin(), clocks.end());
  job.core_cycles += (end - job.cycles) * cores;
  job.cycles = end;
}

void RequireOutputsWritten() {
  for (const GlobalBuffer& buffer : global_buffers) {
    if (buffer.role != Role::kOutput) continue;
    const auto first = std::find(buffer.taint.begin(), buffer.taint.end(), 0xff);
    if (first == buffer.taint.end()) continue;
    Fault("unwritten output",
          "%ld of the %ld bytes of %s were never written, the first being byte %ld",
          std::count(first, buffer.taint.end(), 0xff), buffer.size, buffer.name.c_str(),
          first - buffer.taint.begin());
  }
}

void WriteReport(const Job& job) {
  FILE* file = fopen("report.json", "w");
  if (!file) Fault("bad job", "cannot write the report: %s", strerror(errno));
  fprintf(file, R"({"microseconds":%.9g,"reserved":{)", job.cycles / kCosts.cycles_per_microsecond);
  for (int id = 0; id < kMemoryCount; ++id) {
    fprintf(file, R"(%s"%s":%ld)", id ? "," : "", kMemories[id].name, totals.bytes_used[id]);
  }
  fputs(R"(},"busy":{)", file);
  for (int pipe = 0; pipe < kPipeCount; ++pipe) {
    if (!(kPipes[pipe].kinds & job.kinds)) continue;
    fprintf(file, R"(%s"%s":%.6f)", pipe ? "," : "", kPipes[pipe].name,
            job.core_cycles ? totals.busy[pipe] / job.core_cycles : 0);
  }
  fputs(R"(},"syncs":{)", file);
  for (int kind = 0; kind < kSyncKinds; ++kind) {
    fprintf(file, R"(%s"%s":%ld)", kind ? "," : "", kSyncNames[kind], totals.syncs[kind]);
  }
  fputs("}}\n", file);
  fclose(file);
  if (totals.trace) {
    fputs("\n]}\n", totals.trace);
    fclose(totals.trace);
  }
}

}  // namespace
}  // namespace ascend_model

int main(int argc, char** argv) {
  using namespace ascend_model;
  if (argc != 2) Fault("bad job", "expected the path of a kernel library");
  ReportCrashes();
  Job job = {dlopen(argv[1], RTLD_NOW)};
  if (!job.library) Fault("link error", "%s", dlerror());
  for (char word[16]; scanf("%15s", word) == 1;) {
    if (!strcmp(word, "options")) ReadOptions(job);
    if (!strcmp(word, "buffer")) MapBuffer();
    if (!strcmp(word, "launch")) RunLaunch(job);
  }
  RequireOutputsWritten();
  WriteReport(job);
}
