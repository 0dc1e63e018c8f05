// How the runtime calls a kernel whose parameters it does not know.
#pragma once

#include "scalars.h"

namespace ascend_model {

struct Parameter {
  enum Kind : uint8_t { kEnd, kPointer, kSigned, kUnsigned } kind;
  int bytes;
};

struct Entry {
  const Parameter* parameters;  // ends with kEnd
  void (*run)(const uint64_t* arguments);
};

template <typename T>
struct Passed {
  static_assert(T(1) / T(2) == 0, "the CPU model passes only pointers and integers to a kernel");
  static constexpr Parameter kAs = {T(-1) < T(0) ? Parameter::kSigned : Parameter::kUnsigned,
                                    sizeof(T)};
};

template <typename T>
struct Passed<T*> {
  static constexpr Parameter kAs = {Parameter::kPointer, sizeof(T*)};
};

template <auto kernel>
struct EntryOf;

template <typename... Types, void (*kernel)(Types...)>
struct EntryOf<kernel> {
  // Braces evaluate their elements left to right; a plain call need not.
  struct InOrder {
    InOrder(Types... values) { kernel(values...); }
  };
  static void Run(const uint64_t* arguments) { InOrder{FromBits<Types>(*arguments++)...}; }
  static constexpr Parameter kParameters[] = {Passed<Types>::kAs..., {Parameter::kEnd, 0}};
  static constexpr Entry kEntry = {kParameters, Run};
};

}  // namespace ascend_model
