// Bytes, which of their bits are uninitialised, and who has touched them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "fault.h"

namespace ascend_model {

struct Range {
  int64_t begin, end;
};

// The bytes that one operand of one instruction touches.
class Footprint {
 public:
  Footprint() = default;
  Footprint(int64_t address, int64_t bytes) { Add(address, bytes); }

  void Add(int64_t address, int64_t bytes) {
    const int64_t end = address + bytes;
    if (ranges_.empty() || address < hull_.begin) hull_.begin = address;
    if (ranges_.empty() || end > hull_.end) hull_.end = end;
    if (ranges_.empty() || address < ranges_.back().begin || address > ranges_.back().end) {
      ranges_.push_back({address, end});
    } else if (end > ranges_.back().end) {
      ranges_.back().end = end;
    }
  }
  const std::vector<Range>& ranges() const { return ranges_; }
  Range hull() const { return hull_; }
  bool MayOverlap(const Footprint& other) const {
    return hull_.begin < other.hull_.end && other.hull_.begin < hull_.end;
  }
  bool Overlaps(const Footprint& other) const;

 private:
  std::vector<Range> ranges_;
  Range hull_ = {0, 0};
};

enum Direction : bool { kRead, kWrite };

struct Access {
  Call call;
  int64_t block;
  int64_t number;  // of the instruction on its pipe
  pipe_t pipe;
  Direction direction;
  bool in_turn = false;  // the hardware orders two such accesses of one pipe
};

struct Memory {
  // Faults unless every earlier access that conflicts with this one is ordered before it.
  void Record(Range range, const Access& access);
  void ForgetAccesses() { history_.clear(); }

  void Copy(int64_t address, const Memory& source, int64_t source_address, int64_t bytes);
  void Write(int64_t address, int bytes, uint64_t bits);
  // How far past `address` the first uninitialised byte lies, or -1.
  int64_t FirstTainted(int64_t address, int64_t bytes) const;

  std::string name;
  int64_t size = 0;
  uint8_t* data = nullptr;
  std::vector<uint8_t> taint;  // a set bit is uninitialised; empty for a read-only buffer

 private:
  // Bytes that share a past: their last write, and each pipe's last two reads since. With only one,
  // an instruction that works in place would hide from its write the read before its own.
  struct Stretch {
    int64_t end;
    std::vector<Access> accesses;
  };
  using History = std::map<int64_t, Stretch>;

  History::iterator SplitAt(int64_t address);
  void RequireOrdered(const Access& earlier, const Access& later, int64_t address) const;

  History history_;
};

enum class Role : char { kInput = 'i', kOutput = 'o', kScratch = 's', kUpdated = 'u' };

struct GlobalBuffer : Memory {
  // Faults if the bytes are uninitialised, unless this is scratch, which may hold a tile's padding.
  void RequireStorable(int64_t address, const Memory& source, int64_t source_address,
                       int64_t bytes) const;

  Role role;
};
inline std::vector<GlobalBuffer> global_buffers;

// Unmapped space on both sides of a global buffer, by which a stray pointer is traced to it.
constexpr int64_t kGuardBytes = int64_t{1} << 28;

struct GlobalPlace {
  GlobalBuffer& buffer;
  int64_t address;
};
GlobalPlace Resolve(const GlobalRef& tensor);

}  // namespace ascend_model
