// A libcuda.so.1 with no GPU behind it. It takes its declarations from the toolkit's own cuda.h,
// and does the self-test's work on the CPU. GPUS lists {name, capability}; NEWEST_CUDA is a number.
#include <cuda.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#undef cuDeviceGetUuid

struct Gpu {
    const char *name;
    int capability;
};

static const std::vector<Gpu> gpus = {GPUS};

// A UUID is the GPU's number, 16 times.
static int real_number(int ordinal)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && strncmp(visible, "GPU-", 4) == 0 ? visible[5] - '0' : ordinal;
}

static bool is_broken()
{
    return strstr(gpus[real_number(0)].name, "broken") ||
           access("/wf/driver/libnvidia-fault.so", F_OK) == 0;
}

// If a test has made this driver's nodes, a GPU needs its own. They are in the reverse order.
static bool has_node()
{
    char node[32];
    snprintf(node, sizeof(node), "/dev/nvidia%d", int(gpus.size()) - 1 - real_number(0));
    struct stat control;
    return stat("/dev/nvidiactl", &control) != 0 || S_ISCHR(control.st_mode) ||
           access(node, F_OK) == 0;
}

extern "C" {

CUresult cuInit(unsigned)
{
    if (!has_node())
        return CUDA_ERROR_NO_DEVICE;
    return gpus.empty() ? CUDA_ERROR_SYSTEM_DRIVER_MISMATCH : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **text)
{
    *text = "the kernel module is of another version";
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = NEWEST_CUDA;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = gpus.size();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = real_number(ordinal);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, size, "%s", gpus[device].name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    memset(uuid->bytes, device, sizeof(uuid->bytes));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = gpus[device].capability / 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *value = gpus[device].capability % 10;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice)
{
    *bytes = size_t(80) << 30;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice)
{
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext)
{
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    *module = CUmodule(image);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *, CUmodule module, const char *name)
{
    const char *entry = strstr(reinterpret_cast<const char *>(module), ".entry ");
    return entry && strncmp(entry + 7, name, strlen(name)) == 0 ? CUDA_SUCCESS
                                                                : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    *address = CUdeviceptr(malloc(bytes));
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    memcpy(reinterpret_cast<void *>(to), from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    memcpy(to, reinterpret_cast<void *>(from), bytes);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                        unsigned, unsigned, CUstream, void **parameters, void **)
{
    unsigned *words = *static_cast<unsigned **>(parameters[0]);
    unsigned *total = *static_cast<unsigned **>(parameters[1]);
    for (unsigned *block = words; block < words + blocks * threads; block += threads) {
        std::vector<unsigned> tile(block, block + threads);
        for (unsigned i = 0; i < threads; i++) {
            unsigned word = tile[threads - 1 - i];
            *total += block[i] = word * 2654435761U + unsigned(float(word & 1023) * 3 + 1);
        }
    }
    words[777] ^= is_broken();
    return CUDA_SUCCESS;
}
}
