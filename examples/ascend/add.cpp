// z = x + y, written by hand against the AscendC basic API.
#include "kernel_operator.h"

using namespace AscendC;

constexpr int64_t kTile = 2048;

extern "C" __global__ __aicore__ void add(GM_ADDR x_ptr, GM_ADDR y_ptr, GM_ADDR z_ptr, int64_t n) {
    GlobalTensor<float> x, y, z;
    x.SetGlobalBuffer((__gm__ float*)x_ptr, n);
    y.SetGlobalBuffer((__gm__ float*)y_ptr, n);
    z.SetGlobalBuffer((__gm__ float*)z_ptr, n);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inputs;
    TQue<TPosition::VECOUT, 1> outputs;
    pipe.InitBuffer(inputs, 2, 2 * kTile * sizeof(float));
    pipe.InitBuffer(outputs, 2, kTile * sizeof(float));

    for (int64_t start = GetBlockIdx() * kTile; start < n; start += GetBlockNum() * kTile) {
        const int32_t count = n - start < kTile ? n - start : kTile;
        const DataCopyExtParams row(1, count * sizeof(float), 0, 0, 0);
        auto pair = inputs.AllocTensor<float>();
        DataCopyPad(pair, x[start], row, DataCopyPadExtParams<float>());
        DataCopyPad(pair[kTile], y[start], row, DataCopyPadExtParams<float>());
        inputs.EnQue(pair);
        pair = inputs.DeQue<float>();
        auto sum = outputs.AllocTensor<float>();
        Add(sum, pair, pair[kTile], count);
        inputs.FreeTensor(pair);
        outputs.EnQue(sum);
        sum = outputs.DeQue<float>();
        DataCopyPad(z[start], sum, row);
        outputs.FreeTensor(sum);
    }
}
