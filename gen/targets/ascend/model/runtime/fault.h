// Ending the run with a message that names the kernel's line.
#pragma once

#include <string>

#include "chip.h"

namespace ascend_model {

// Where the run is, for messages.
struct Whereabouts {
  const char* kernel = nullptr;
  int64_t block = 0;
  Call call = {nullptr, Site::Here()};
};
inline Whereabouts whereabouts;

inline void Enter(const Call& call) { whereabouts.call = call; }

std::string Describe(const Call& call);
[[noreturn]] void Fault(const char* kind, const char* format, ...)
    __attribute__((format(printf, 2, 3)));
void ReportCrashes();

void RequireRange(const char* parameter, int64_t value, int64_t lowest, int64_t highest);
void RequireType(DType dtype, TypeSet allowed);

}  // namespace ascend_model
