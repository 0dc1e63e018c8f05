// Which bytes of UB the lanes of a vector instruction stand for.
#pragma once

#include <initializer_list>
#include <vector>

#include "core.h"

namespace ascend_model {

// Consecutive active lanes of one repeat, contiguous in every operand.
struct Piece {
  int64_t repeat;
  int lane, count;
};

// An operand with its strides in bytes.
struct Layout {
  const LocalRef* tensor;  // null: absent
  int size;
  int64_t block_stride, repeat_stride;

  explicit operator bool() const { return tensor; }
  int64_t Address(const Piece& piece) const {
    const int64_t byte = piece.lane * size;
    return tensor->address + piece.repeat * repeat_stride + byte / kBlockBytes * block_stride +
           byte % kBlockBytes;
  }
  uint8_t* Data(const Piece& piece) const { return core->ub().data + Address(piece); }
  uint8_t* Taint(const Piece& piece) const { return core->ub().taint.data() + Address(piece); }
};

class Lanes {
 public:
  // The widest operand decides how many lanes a repeat has.
  Lanes(const Extent& extent, std::initializer_list<Operand> operands,
        int64_t max_repeats = kMaxRepeats);

  Layout Lay(const Operand& operand, int64_t max_repeat_stride = UINT8_MAX) const;
  Footprint Cover(const Layout& layout) const;
  Footprint Read(const Layout& source) const;
  Footprint Write(const Layout& destination) const;
  // Reads a source of a lane-by-lane instruction, which may overlap the destination only in the
  // ways that the hardware allows. An `accumulator` may read what an earlier repeat wrote.
  void ReadBeside(const Layout& source, const Layout& destination, bool accumulator = false) const;
  void Issue(double cycles_per_repeat) const;

  int per_repeat;
  int64_t repeats;
  std::vector<Piece> pieces;

 private:
  bool counted_;
};

void RequireNormalMaskMode();
void RequireApart(const Footprint& written, const Footprint& read);

// Sets `tainted[i]` if element i has an uninitialised bit, and returns whether any has.
bool NoteTaint(const uint8_t* taint, int size, int count, bool* tainted);
void StoreTaint(const bool* tainted, int size, int count, uint8_t* taint);

}  // namespace ascend_model
