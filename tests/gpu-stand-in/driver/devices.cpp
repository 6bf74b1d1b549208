#include "devices.h"

#include <cuda.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>

#include "report.h"
#include "settings.h"

namespace stand_in {
namespace {

std::recursive_mutex mutex;
std::atomic<bool> is_initialised;
thread_local int current = NO_GPU;

CUresult check_device(CUdevice gpu) {
    if (!is_initialised) return CUDA_ERROR_NOT_INITIALIZED;
    return gpu >= 0 && gpu < settings().gpus ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

// A GPU has only its primary context, whose handle is the GPU's number plus one. So `NO_GPU` has the null handle.
CUcontext context_of(int gpu) { return reinterpret_cast<CUcontext>(intptr_t{gpu} + 1); }
int gpu_of(CUcontext context) { return int(reinterpret_cast<intptr_t>(context) - 1); }

}  // namespace

Lock::Lock() { mutex.lock(); }
Lock::~Lock() { mutex.unlock(); }

int current_gpu() { return current; }

int runtime_gpu() {
    if (current == NO_GPU && cuInit(0) == CUDA_SUCCESS) current = 0;
    return current;
}

void need_current(int gpu, const char* call) {
    if (runtime_gpu() != gpu) fault("%s: the handle is of GPU %d, but the thread is on GPU %d", call, gpu, current);
}

int capability(int gpu) {
    const std::vector<int>& listed = settings().capabilities;
    return listed[std::min<size_t>(gpu, listed.size() - 1)];
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuInit(unsigned) {
    if (settings().init_error) return CUresult(settings().init_error);
    if (settings().gpus == 0) return CUDA_ERROR_NO_DEVICE;
    is_initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
    *version = settings().driver_version;
    return CUDA_SUCCESS;
}

// NVRTC 13 asks any driver that it finds for a private table, and crashes if this function is missing.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
    *table = nullptr;
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuDeviceGetCount(int* count) {
    if (!is_initialised) return CUDA_ERROR_NOT_INITIALIZED;
    *count = settings().gpus;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* gpu, int number) {
    *gpu = number;
    return check_device(number);
}

CUresult cuDeviceGetName(char* name, int room, CUdevice gpu) {
    if (CUresult error = check_device(gpu)) return error;
    if (capability(gpu) == 90)
        snprintf(name, room, "stand-in");
    else
        snprintf(name, room, "stand-in %d.%d", capability(gpu) / 10, capability(gpu) % 10);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice gpu) {
    if (CUresult error = check_device(gpu)) return error;
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability(gpu) / 10; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability(gpu) % 10; break;
        case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: *value = 1; break;
        default: fault("cuDeviceGetAttribute: attribute %d is not modelled", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice gpu) {
    *bytes = settings().memory_bytes;
    return check_device(gpu);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice gpu) {
    *context = context_of(gpu);
    return check_device(gpu);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice gpu) { return check_device(gpu); }

CUresult cuCtxGetCurrent(CUcontext* context) {
    *context = context_of(current);
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (context && check_device(gpu_of(context))) return CUDA_ERROR_INVALID_CONTEXT;
    current = gpu_of(context);
    return CUDA_SUCCESS;
}
