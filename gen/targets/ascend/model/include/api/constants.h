// The API's enumerations and named constants.
#pragma once

#include <stdint.h>

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };
enum QuantMode_t { NoQuant, F322F16, F322BF16 };
enum event_t : int32_t {
  EVENT_ID0,
  EVENT_ID1,
  EVENT_ID2,
  EVENT_ID3,
  EVENT_ID4,
  EVENT_ID5,
  EVENT_ID6,
  EVENT_ID7
};

namespace ascend_model {

constexpr int kPipeCount = PIPE_ALL;
constexpr uint8_t EventCode(pipe_t source, pipe_t target) { return source * kPipeCount + target; }

}  // namespace ascend_model

namespace AscendC {

// X_Y makes pipe Y wait for pipe X.
enum class HardEvent : uint8_t {
  S_V = ascend_model::EventCode(PIPE_S, PIPE_V),
  S_MTE2 = ascend_model::EventCode(PIPE_S, PIPE_MTE2),
  S_MTE3 = ascend_model::EventCode(PIPE_S, PIPE_MTE3),
  V_S = ascend_model::EventCode(PIPE_V, PIPE_S),
  V_MTE2 = ascend_model::EventCode(PIPE_V, PIPE_MTE2),
  V_MTE3 = ascend_model::EventCode(PIPE_V, PIPE_MTE3),
  MTE2_S = ascend_model::EventCode(PIPE_MTE2, PIPE_S),
  MTE2_V = ascend_model::EventCode(PIPE_MTE2, PIPE_V),
  MTE2_MTE3 = ascend_model::EventCode(PIPE_MTE2, PIPE_MTE3),
  MTE3_S = ascend_model::EventCode(PIPE_MTE3, PIPE_S),
  MTE3_V = ascend_model::EventCode(PIPE_MTE3, PIPE_V),
  MTE3_MTE2 = ascend_model::EventCode(PIPE_MTE3, PIPE_MTE2),
  MTE2_MTE1 = ascend_model::EventCode(PIPE_MTE2, PIPE_MTE1),
  MTE1_MTE2 = ascend_model::EventCode(PIPE_MTE1, PIPE_MTE2),
  MTE1_M = ascend_model::EventCode(PIPE_MTE1, PIPE_M),
  M_MTE1 = ascend_model::EventCode(PIPE_M, PIPE_MTE1),
  M_FIX = ascend_model::EventCode(PIPE_M, PIPE_FIX),
  FIX_M = ascend_model::EventCode(PIPE_FIX, PIPE_M),
  MTE2_M = ascend_model::EventCode(PIPE_MTE2, PIPE_M),
  M_MTE2 = ascend_model::EventCode(PIPE_M, PIPE_MTE2),
  MTE1_FIX = ascend_model::EventCode(PIPE_MTE1, PIPE_FIX),
  FIX_MTE1 = ascend_model::EventCode(PIPE_FIX, PIPE_MTE1),
  MTE2_FIX = ascend_model::EventCode(PIPE_MTE2, PIPE_FIX),
  FIX_MTE2 = ascend_model::EventCode(PIPE_FIX, PIPE_MTE2),
  MTE1_MTE3 = ascend_model::EventCode(PIPE_MTE1, PIPE_MTE3),
  MTE3_MTE1 = ascend_model::EventCode(PIPE_MTE3, PIPE_MTE1),
};

enum class TPosition : uint8_t { GM, VECIN, VECOUT, VECCALC, A1, B1, A2, B2, CO1 };
enum class Hardware : uint8_t { UB, L1, L0A, L0B, L0C };
using QuePosition = TPosition;
using TEventID = int8_t;

enum class RoundMode : uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD
};
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceOrder : uint8_t {
  ORDER_VALUE_INDEX,
  ORDER_INDEX_VALUE,
  ORDER_ONLY_VALUE,
  ORDER_ONLY_INDEX
};
enum class ReduceType : uint8_t { SUM, MAX, MIN };
enum class MaskMode : uint8_t { NORMAL, COUNTER };
enum class CacheLine : uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint8_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

constexpr int32_t BLOCK_CUBE = 16;
constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr uint16_t ONE_REPEAT_BYTE_SIZE = 256;
constexpr uint8_t MAX_REPEAT_TIMES = 255;
constexpr uint8_t DEFAULT_BLK_STRIDE = 1;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8;
constexpr uint8_t NCHW_CONV_ADDR_LIST_SIZE = 16;
constexpr uint64_t MASK_PLACEHOLDER = 0;

}  // namespace AscendC
