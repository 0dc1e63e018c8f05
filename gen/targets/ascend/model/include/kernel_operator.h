// A CPU model of the AscendC basic API on the vector and cube cores of an Atlas A2.
//
// Every kernel compiles these headers, so they stay thin: templates erase the element type and
// call the runtime, which does the work and the checking.
#pragma once

#include "api/copies.h"
#include "api/cube.h"
#include "api/elementwise.h"
#include "api/entry.h"
#include "api/pipe.h"
#include "api/rearrange.h"
#include "api/reductions.h"

#define __NPU_ARCH__ 2201
#define __CCE_AICORE__ 220
#define __global__
#define __aicore__
#define __vector__
#define __cube__
#define __gm__
#define __ubuf__
#define GM_ADDR uint8_t*
#define ASCEND_IS_AIV (!ascend_model::OnCubeCore())
#define ASCEND_IS_AIC (ascend_model::OnCubeCore())
#define KERNEL_TASK_TYPE_DEFAULT(type)                                        \
  static_assert(type == KERNEL_TYPE_AIV_ONLY || type == KERNEL_TYPE_AIC_ONLY, \
                "the CPU model lacks mixed kernels")

// Built-in variables of the device's compiler.
constexpr struct {
  operator int64_t() const { return ascend_model::BlockIndex(); }
} block_idx;
constexpr struct {
  operator int64_t() const { return ascend_model::BlockCount(); }
} block_num;

enum KernelMetaType {
  KERNEL_TYPE_AIV_ONLY,
  KERNEL_TYPE_AIC_ONLY,
  KERNEL_TYPE_MIX_AIV_1_0,
  KERNEL_TYPE_MIX_AIC_1_0,
  KERNEL_TYPE_MIX_AIC_1_1,
  KERNEL_TYPE_MIX_AIC_1_2,
};
