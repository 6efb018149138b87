#include "buffer.cuh"
#include "kernels.h"

// Each warp adds up its own elements, so that only one thread in 32 touches the result.
__global__ void sum_kernel(const float *x, int length, float *result)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = i < length ? x[i] : 0.0f;
    for (int offset = warpSize / 2; offset > 0; offset /= 2)
        value += __shfl_down_sync(0xffffffff, value, offset);
    if (threadIdx.x % warpSize == 0)
        atomicAdd(result, value);
}

const char *total(const float *x, int length, float *result)
{
    *result = 0.0f;
    if (length == 0)
        return nullptr;
    Buffer gpu_x, gpu_result;
    TRY(gpu_x.upload(x, length));
    TRY(gpu_result.upload(result, 1));
    sum_kernel<<<block_count(length), BLOCK_SIZE>>>(gpu_x.data, length, gpu_result.data);
    TRY(cudaGetLastError());
    TRY(gpu_result.download(result));
    return nullptr;
}
