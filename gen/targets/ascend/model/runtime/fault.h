// Ending the run with a message that names the kernel's line.
#pragma once

#include <optional>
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

std::string Describe(const Call& call);
[[noreturn]] void Fault(const char* kind, const char* format, ...)
    __attribute__((format(printf, 2, 3)));
void ReportCrashes();

// Taint cannot follow a value through the kernel's own C++. So a GetValue of uninitialised bytes
// passes it on to the next SetValue of a local tensor, and is a fault if another call comes first.
struct UninitialisedRead {
  Call call;
  int64_t address;
};
inline std::optional<UninitialisedRead> uninitialised_read;
void RequireScalarsInitialised();

inline void Enter(const Call& call) {
  if (uninitialised_read) RequireScalarsInitialised();
  whereabouts.call = call;
}

void RequireRange(const char* parameter, int64_t value, int64_t lowest, int64_t highest);
void RequireType(DType dtype, TypeSet allowed);

}  // namespace ascend_model
