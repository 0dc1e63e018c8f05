// The calls from a kernel into the runtime, free of templates.
//
// Counts and strides are wider here than on the device, so that the runtime can report a value
// which the device would silently truncate.
#pragma once

#include "constants.h"
#include "scalars.h"

namespace ascend_model {

// A line of the kernel. As a default argument, Here() gives the caller's.
class Site {
 public:
  static Site Here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return Site(file, line);
  }
  const char* file;
  int line;

 private:
  Site(const char* file_name, int line_number) : file(file_name), line(line_number) {}
};

#define ASCEND_MODEL_SITE ascend_model::Site site = ascend_model::Site::Here()

struct Call {
  const char* name;
  Site site;
};

// A place in on-chip memory, with the bounds of the buffer that it came from. All in bytes.
struct LocalRef {
  AscendC::TPosition position = AscendC::TPosition::GM;  // GM: no buffer yet
  DType dtype = kU8;
  int16_t slot = -1;  // which queue buffer, if any
  int64_t address = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

// A place in global memory, relative to what SetGlobalBuffer was given. All in bytes.
struct GlobalRef {
  DType dtype = kU8;
  const void* origin = nullptr;
  int64_t offset = 0;
  int64_t size = -1;  // negative: not declared
};

// The lanes of a repeat that are on: the first n, or one bit each.
struct Mask {
  Mask(uint64_t leading) : per_lane(false), words{leading, 0} {}
  Mask(const uint64_t* bits) : per_lane(true), words{bits[0], bits[1]} {}
  bool per_lane;
  uint64_t words[2];
};

// The elements that a vector instruction covers.
struct Extent {
  explicit Extent(int64_t elements) : counted(true), count(elements) {}
  Extent(Mask lanes, int64_t repeats, bool set) : count(repeats), mask(lanes), sets_mask(set) {}
  bool counted = false;
  int64_t count;  // elements if counted, else repeats
  Mask mask = uint64_t{0};
  bool sets_mask = true;
};

// Strides are start to start, in blocks. A counted instruction is dense and ignores them.
struct Operand {
  const LocalRef* tensor = nullptr;  // null: absent, or the instruction's scalar
  int64_t block_stride = 1;
  int64_t repeat_stride = 8;
};

enum class VectorOp : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Max,
  Min,
  And,
  Or,
  FusedMulAdd,
  MulAddDst,
  Adds,
  Muls,
  Maxs,
  Mins,
  LeakyRelu,
  Axpy,
  ShiftLeft,
  ShiftRight,
  RoundedShiftRight,
  Exp,
  Ln,
  Sqrt,
  Rsqrt,
  Reciprocal,
  Abs,
  Relu,
  Not,
  Duplicate,
};

// Rows of a copy. Gaps run from the end of a row to the start of the next.
struct Rows {
  // What the length and the gap on the global side count. The local gap always counts blocks.
  enum Unit : uint8_t { kElementsRoundedDown, kBlocks, kBytes } unit;
  int64_t count, length, source_gap, destination_gap;
};

struct Padding {
  bool has_value = false;
  int64_t left = 0, right = 0;  // elements
  uint64_t value = 0;
};

int64_t BlockIndex();
int64_t BlockCount();
bool OnCubeCore();

void OpenPipe(Call call);
void ClosePipe(Call call);
int InitQueue(Call call, AscendC::TPosition source, AscendC::TPosition destination, int depth,
              int64_t buffers, int64_t bytes);
LocalRef InitPlainBuffer(Call call, AscendC::TPosition position, int64_t bytes);
LocalRef PlaceTensor(Call call, AscendC::TPosition position, int64_t address, int64_t bytes);
LocalRef SliceBuffer(Call call, const LocalRef& buffer, int64_t offset, int64_t bytes);
LocalRef Allocate(Call call, int queue);
void Enqueue(Call call, int queue, const LocalRef& tensor);
LocalRef Dequeue(Call call, int queue);
void Free(Call call, int queue, const LocalRef& tensor);
void FreeEvents(Call call, int queue);
struct QueueState {
  int enqueued, idle;
};
QueueState InspectQueue(Call call, int queue);

int TakeEventId(Call call, AscendC::HardEvent event, bool keep);
void ReleaseEventId(Call call, AscendC::HardEvent event, int id);
void RaiseFlag(Call call, AscendC::HardEvent event, int id);
void AwaitFlag(Call call, AscendC::HardEvent event, int id);
void Barrier(Call call, pipe_t pipe);

uint64_t ReadLocal(Call call, const LocalRef& element);
void WriteLocal(Call call, const LocalRef& element, uint64_t bits);
uint64_t ReadGlobal(Call call, const GlobalRef& element);
void WriteGlobal(Call call, const GlobalRef& element, uint64_t bits);
void CleanScalarCache(Call call, const GlobalRef& element, bool every_line);

void CopyIn(Call call, const LocalRef& dst, const GlobalRef& src, Rows rows, Padding padding);
void CopyOut(Call call, const GlobalRef& dst, const LocalRef& src, Rows rows);
void CopyLocal(Call call, const LocalRef& dst, const LocalRef& src, Rows rows);
void SetPaddingRegister(uint64_t bits);

void SetMaskMode(AscendC::MaskMode mode);
void SetMaskRegister(Call call, Mask mask);
void SetDequantScale(float scale);
void Elementwise(Call call, VectorOp op, Extent extent, Operand dst, Operand a, Operand b,
                 uint64_t scalar);
void Convert(Call call, AscendC::RoundMode mode, Extent extent, Operand dst, Operand src);
void CompareLanes(Call call, AscendC::CMPMODE mode, Extent extent, const LocalRef& dst, Operand a,
                  Operand b, uint64_t scalar);
void SelectLanes(Call call, AscendC::SELMODE mode, Extent extent, Operand dst, const LocalRef& bits,
                 Operand a, Operand b, uint64_t scalar);

void ReduceAll(Call call, AscendC::ReduceType type, Extent extent, const LocalRef& dst, Operand src,
               const LocalRef& work, bool with_index);
void ReduceRepeats(Call call, AscendC::ReduceType type, Extent extent, Operand dst, Operand src,
                   AscendC::ReduceOrder order);
void ReduceBlocks(Call call, AscendC::ReduceType type, Extent extent, Operand dst, Operand src);

void BroadcastBlocks(Call call, int64_t repeats, Operand dst, const LocalRef& src);
void GatherElements(Call call, Extent extent, Operand dst, const LocalRef& src,
                    const LocalRef& offsets, int64_t base);
void CountUp(Call call, Extent extent, Operand dst, uint64_t first);
void TransposeTile(Call call, const LocalRef& dst, const LocalRef& src);
struct BlockList {
  LocalRef blocks[AscendC::NCHW_CONV_ADDR_LIST_SIZE];
  int64_t repeat_stride;
  bool high_half;
};
void TransposeBlocks(Call call, int64_t repeats, const BlockList& dst, const BlockList& src);
LocalRef TensorAtAddress(uint64_t address, DType dtype);

}  // namespace ascend_model
