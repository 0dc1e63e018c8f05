// What an Atlas A2 core has, and what the model assumes that its work costs.
#pragma once

#include "../include/api/calls.h"

namespace ascend_model {

using AscendC::HardEvent;
using AscendC::TPosition;

constexpr int64_t kBlockBytes = 32;
constexpr int64_t kRepeatBlocks = 8;
constexpr int64_t kRepeatBytes = kBlockBytes * kRepeatBlocks;
constexpr int kMaxLanes = 128;
constexpr int64_t kMaxRepeats = 255;
constexpr int kEventIds = 8;
constexpr int kHandManagedEventIds = 6;  // 6 is reserved and 7 belongs to automatic sync
constexpr int kMaxBuffers = 64;
constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kSelectScratchStart = 184 * 1024;

// Assumptions, not measurements. Times are in cycles.
struct Costs {
  double cycles_per_microsecond = 1800;
  double issue = 2;  // the scalar pipe's time for any instruction
  double scalar_local_access = 10;
  double scalar_cache_miss = 200;
  double vector_start = 4;
  double repeat = 1;
  double slow_repeat = 4;  // division, roots, Exp, Ln, transposes
  double reduce_repeat = 7;
  double gather_repeat = 32;
  double vector_latency = 16;
  double cube_start = 4;
  double fractal_product = 1;
  double float_fractal_product = 2;
  double cube_latency = 16;
  double l0a_bytes_per_cycle = 256;
  double l0b_bytes_per_cycle = 128;
  double copy_start = 20;
  double copy_row = 4;
  double copy_latency = 300;
  double pipe_bytes_per_cycle = 64;
  double chip_bytes_per_cycle = 880;  // shared evenly by a launch's cores
};
constexpr Costs kCosts;

enum CoreKind { kVectorCore = 1, kCubeCore = 2 };
constexpr const char* NameOf(CoreKind kind) { return kind == kCubeCore ? "cube" : "vector"; }
constexpr int kVectorCoresPerCube = 2;
constexpr int kReservedCubeEvents = 3;  // a cube core's TPipe holds these M_MTE1 ids, raised

struct PipeFacts {
  const char* name;
  int kinds;       // of core that have it
  double latency;  // from leaving the pipe to being complete
};

// Indexed by pipe_t.
constexpr PipeFacts kPipes[kPipeCount] = {
    {"S", kVectorCore | kCubeCore, 0},
    {"V", kVectorCore, kCosts.vector_latency},
    {"M", kCubeCore, kCosts.cube_latency},
    {"MTE1", kCubeCore, kCosts.cube_latency},
    {"MTE2", kVectorCore | kCubeCore, kCosts.copy_latency},
    {"MTE3", kVectorCore | kCubeCore, kCosts.copy_latency},
    {"FIX", kCubeCore, kCosts.copy_latency},
};

constexpr pipe_t SourceOf(HardEvent event) { return pipe_t(static_cast<int>(event) / kPipeCount); }
constexpr pipe_t TargetOf(HardEvent event) { return pipe_t(static_cast<int>(event) % kPipeCount); }
constexpr HardEvent EventBetween(pipe_t source, pipe_t target) {
  return HardEvent(EventCode(source, target));
}

// The orders that the compiler's --cce-auto-sync supplies.
constexpr bool AutoSyncOrders(pipe_t earlier, pipe_t later) {
  return earlier == PIPE_S || later == PIPE_S || (earlier == PIPE_V && later == PIPE_V);
}

enum MemoryId { kUnifiedBuffer, kL1, kL0A, kL0B, kL0C, kMemoryCount, kNoMemory = kMemoryCount };

struct MemoryFacts {
  const char* name;
  int64_t bytes;
  CoreKind kind;
  int pipes;  // a bit for each that can reach it
};
constexpr MemoryFacts kMemories[kMemoryCount] = {
    {"UB", 192 * 1024, kVectorCore, 1 << PIPE_S | 1 << PIPE_V | 1 << PIPE_MTE2 | 1 << PIPE_MTE3},
    {"L1", 512 * 1024 - 128, kCubeCore, 1 << PIPE_MTE1 | 1 << PIPE_MTE2 | 1 << PIPE_MTE3},
    {"L0A", 64 * 1024, kCubeCore, 1 << PIPE_MTE1 | 1 << PIPE_M},
    {"L0B", 64 * 1024, kCubeCore, 1 << PIPE_MTE1 | 1 << PIPE_M},
    {"L0C", 128 * 1024, kCubeCore, 1 << PIPE_M | 1 << PIPE_FIX},
};

// Indexed by TPosition.
constexpr MemoryId kMemoryAt[] = {
    kNoMemory, kUnifiedBuffer, kUnifiedBuffer, kUnifiedBuffer, kL1, kL1, kL0A, kL0B, kL0C};

// A queue's events depend on its positions alone, not on what touches its buffers.
struct QueueFacts {
  TPosition source, destination, held_at;
  pipe_t producer, consumer;
};
constexpr QueueFacts kQueues[] = {
    {TPosition::GM, TPosition::VECIN, TPosition::VECIN, PIPE_MTE2, PIPE_V},
    {TPosition::VECOUT, TPosition::GM, TPosition::VECOUT, PIPE_V, PIPE_MTE3},
    {TPosition::VECIN, TPosition::VECOUT, TPosition::VECIN, PIPE_MTE2, PIPE_MTE3},
    {TPosition::GM, TPosition::A1, TPosition::A1, PIPE_MTE2, PIPE_MTE1},
    {TPosition::GM, TPosition::B1, TPosition::B1, PIPE_MTE2, PIPE_MTE1},
    {TPosition::A1, TPosition::A2, TPosition::A2, PIPE_MTE1, PIPE_M},
    {TPosition::B1, TPosition::B2, TPosition::B2, PIPE_MTE1, PIPE_M},
    {TPosition::CO1, TPosition::GM, TPosition::CO1, PIPE_M, PIPE_FIX},
};

struct TypeFacts {
  const char* name;
  int bytes;
  bool is_float;
};

// Indexed by DType.
constexpr TypeFacts kTypes[] = {
    {"int8_t", 1, false},  {"uint8_t", 1, false},   {"int16_t", 2, false}, {"uint16_t", 2, false},
    {"int32_t", 4, false}, {"uint32_t", 4, false},  {"int64_t", 8, false}, {"uint64_t", 8, false},
    {"half", 2, true},     {"bfloat16_t", 2, true}, {"float", 4, true},    {"bool", 1, false},
};

constexpr int SizeOf(DType dtype) { return kTypes[dtype].bytes; }

using TypeSet = uint32_t;
constexpr TypeSet kFloatTypes = 1 << kF16 | 1 << kF32;
constexpr TypeSet kArithmeticTypes = kFloatTypes | 1 << kI16 | 1 << kI32;
constexpr TypeSet kBitwiseTypes = 1 << kI16 | 1 << kU16;
constexpr TypeSet kShiftTypes = kBitwiseTypes | 1 << kI32 | 1 << kU32;
constexpr TypeSet kMovableTypes = kFloatTypes | kShiftTypes | 1 << kBF16;

constexpr int64_t DivideUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return DivideUp(value, unit) * unit; }

}  // namespace ascend_model
