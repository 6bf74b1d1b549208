#include "memory.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "devices.h"
#include "report.h"
#include "settings.h"
#include "streams.h"

namespace stand_in {
namespace {

// Pinned memory belongs to no GPU.
constexpr int HOST = NO_GPU;
constexpr size_t ALIGNMENT = 256;
// Only so much of new memory is filled with NaNs, so that a large workspace's pages are never touched.
constexpr size_t POISONED_BYTES = 1 << 20;

struct Allocation {
    int owner;
    size_t bytes;
    // A freed allocation stays live until its stream gets to the free, but no longer counts as used.
    bool is_freed = false;
};

// By address. Never destroyed, since other threads may still call in while the process exits.
auto& allocations = *new std::map<uintptr_t, Allocation>;

bool is_owned_by(int owner, const void* start, size_t bytes) {
    const auto address = reinterpret_cast<uintptr_t>(start);
    const auto next = allocations.upper_bound(address);
    if (next == allocations.begin()) return false;
    const auto& [first, allocation] = *std::prev(next);
    return allocation.owner == owner && bytes <= allocation.bytes && address - first <= allocation.bytes - bytes;
}

// The size is exact, so that AddressSanitizer sees an overrun of one byte.
void* allocate(int owner, size_t bytes) {
    void* start;
    if (posix_memalign(&start, ALIGNMENT, bytes)) return nullptr;
    memset(start, 0xff, std::min(bytes, POISONED_BYTES));
    allocations[reinterpret_cast<uintptr_t>(start)] = {owner, bytes};
    return start;
}

void deallocate(void* start) {
    allocations.erase(reinterpret_cast<uintptr_t>(start));
    free(start);
}

// Whether the path is a file, or a folder with something in it that is not hidden.
bool has_appeared(const char* path) {
    DIR* folder = opendir(path);
    if (!folder) return access(path, F_OK) == 0;
    bool found = false;
    while (const dirent* entry = readdir(folder)) found = found || entry->d_name[0] != '.';
    closedir(folder);
    return found;
}

size_t free_bytes(int gpu) {
    static bool is_taken = false;
    is_taken = is_taken || has_appeared(settings().full_when.c_str());
    if (is_taken) return 0;
    size_t bytes = settings().memory_bytes;
    for (const auto& [address, allocation] : allocations)
        if (allocation.owner == gpu && !allocation.is_freed) bytes -= allocation.bytes;
    return bytes;
}

}  // namespace

bool is_on_gpu(int gpu, const void* start, size_t bytes) { return is_owned_by(gpu, start, bytes); }

bool is_pinned(const void* start, size_t bytes) { return is_owned_by(HOST, start, bytes); }

void need_operand(const char* name, int gpu, const void* start, size_t bytes, size_t alignment) {
    if (!is_on_gpu(gpu, start, bytes)) fault("%s (%zu bytes) is outside the live memory of GPU %d", name, bytes, gpu);
    if (reinterpret_cast<uintptr_t>(start) % alignment) fault("%s is not aligned to %zu bytes", name, alignment);
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    Lock lock;
    if (current_gpu() == NO_GPU) return CUDA_ERROR_INVALID_CONTEXT;
    *free = free_bytes(current_gpu());
    *total = settings().memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
    Lock lock;
    *address = 0;
    if (CUresult error = check_stream(stream)) return error;
    if (stream->capture) fault("cuMemAllocAsync: a graph that allocates is not modelled");
    if (bytes == 0) return CUDA_SUCCESS;
    if (bytes > free_bytes(stream->gpu)) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = reinterpret_cast<CUdeviceptr>(allocate(stream->gpu, bytes));
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// This needs no current context: the stream names the GPU.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    Lock lock;
    if (!find_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture) fault("cuMemFreeAsync: a graph that frees is not modelled");
    if (address == 0) return CUDA_SUCCESS;
    const auto found = allocations.find(address);
    if (found == allocations.end() || found->second.owner != stream->gpu || found->second.is_freed)
        fault("cuMemFreeAsync: the address is not of a live allocation of GPU %d", stream->gpu);
    found->second.is_freed = true;
    return stream->add([address] { deallocate(reinterpret_cast<void*>(address)); });
}

CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned) {
    Lock lock;
    if (current_gpu() == NO_GPU) return CUDA_ERROR_INVALID_CONTEXT;
    synchronise_device(current_gpu());
    *start = allocate(HOST, bytes);
    return *start ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeHost(void* start) {
    Lock lock;
    if (current_gpu() == NO_GPU) return CUDA_ERROR_INVALID_CONTEXT;
    const auto found = allocations.find(reinterpret_cast<uintptr_t>(start));
    if (found == allocations.end() || found->second.owner != HOST) return CUDA_ERROR_INVALID_VALUE;
    synchronise_device(current_gpu());
    deallocate(start);
    return CUDA_SUCCESS;
}
