#include "buffer.cuh"
#include "kernels.h"

__global__ void saxpy_kernel(float a, const float *x, float *y, int length)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < length)
        y[i] = a * x[i] + y[i];
}

int block_count(int length)
{
    return length / BLOCK_SIZE + (length % BLOCK_SIZE > 0);
}

const char *saxpy(float a, const float *x, float *y, int length)
{
    if (length == 0)
        return nullptr;
    Buffer gpu_x, gpu_y;
    TRY(gpu_x.upload(x, length));
    TRY(gpu_y.upload(y, length));
    saxpy_kernel<<<block_count(length), BLOCK_SIZE>>>(a, gpu_x.data, gpu_y.data, length);
    TRY(cudaGetLastError());
    TRY(gpu_y.download(y));
    return nullptr;
}
