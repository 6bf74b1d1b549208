// The GPUs' memory, which is the host's: an address on a device is an ordinary pointer.
#pragma once

#include <cstddef>

namespace stand_in {

// Whether the bytes lie within one live allocation of this GPU. The caller holds the lock.
bool is_on_gpu(int gpu, const void* start, size_t bytes);

// Whether they lie within one live allocation of pinned host memory. The caller holds the lock.
bool is_pinned(const void* start, size_t bytes);

// Faults unless the operand is on this GPU and aligned. Work calls it as it runs, so that an early free shows.
void need_operand(const char* name, int gpu, const void* start, size_t bytes, size_t alignment);

}  // namespace stand_in
