#include "fault.h"

#include <signal.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <iterator>

namespace ascend_model {

std::string Describe(const Call& call) {
  return std::string(call.name) + " at " + call.site.file + ":" + std::to_string(call.site.line);
}

void Fault(const char* kind, const char* format, ...) {
  const Call& call = whereabouts.call;
  if (call.name) fprintf(stderr, "%s:%d: ", call.site.file, call.site.line);
  fprintf(stderr, "%s: ", kind);
  if (call.name) fprintf(stderr, "%s ", call.name);
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  if (whereabouts.kernel)
    fprintf(stderr, " (kernel %s, block %ld)", whereabouts.kernel, whereabouts.block);
  fputc('\n', stderr);
  _exit(1);
}

void RequireScalarsInitialised() {
  if (!uninitialised_read) return;
  whereabouts.call = uninitialised_read->call;
  Fault("uninitialised data", "reads it from byte %ld of UB", uninitialised_read->address);
}

void ReportCrashes() {
  // A stack of its own, so that the handler survives the kernel's overflowing.
  static char stack[1 << 17];
  const stack_t spare = {stack, 0, sizeof stack};
  sigaltstack(&spare, nullptr);
  struct sigaction action = {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int number) {
    Fault("crash", whereabouts.call.name ? "was the last call before: %s" : "%s",
          strsignal(number));
  };
  for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigaction(number, &action, nullptr);
}

void RequireRange(const char* parameter, int64_t value, int64_t lowest, int64_t highest) {
  if (value < lowest || value > highest) {
    Fault("parameter out of range", "has %s %ld, outside %ld to %ld", parameter, value, lowest,
          highest);
  }
}

void RequireType(DType dtype, TypeSet allowed) {
  if (allowed >> dtype & 1) return;
  std::string names;
  for (size_t other = 0; other < std::size(kTypes); ++other) {
    if (allowed >> other & 1) names.append(names.empty() ? "" : ", ").append(kTypes[other].name);
  }
  Fault("unsupported dtype", "does not take %s on this chip, only %s", kTypes[dtype].name,
        names.c_str());
}

}  // namespace ascend_model
