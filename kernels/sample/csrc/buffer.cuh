// An array of floats on the GPU, freed at the end of its scope.
#pragma once

#include <cuda_runtime.h>

#define TRY(call)                              \
    do {                                       \
        if (cudaError_t status = (call))       \
            return cudaGetErrorString(status); \
    } while (0)

struct Buffer {
    float *data = nullptr;
    size_t bytes = 0;

    Buffer() = default;
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;

    ~Buffer()
    {
        cudaFree(data);
    }

    cudaError_t upload(const float *host, int length)
    {
        bytes = length * sizeof(float);
        cudaError_t status = cudaMalloc(&data, bytes);
        return status ? status : cudaMemcpy(data, host, bytes, cudaMemcpyHostToDevice);
    }

    cudaError_t download(float *host) const
    {
        return cudaMemcpy(host, data, bytes, cudaMemcpyDeviceToHost);
    }
};
