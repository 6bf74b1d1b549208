// The GPUs, and which of them a thread is using. A GPU is its number.
#pragma once

namespace stand_in {

constexpr int NO_GPU = -1;

// Holds the one lock, which guards all state and is also held while queued work runs. It is recursive.
struct Lock {
    Lock();
    Lock(const Lock&) = delete;
    ~Lock();
};

// The GPU whose context is current on this thread, or `NO_GPU`.
int current_gpu();

// The same for cuDNN and cuBLASLt. They sit on CUDA's runtime, which gives a thread without a context GPU 0.
int runtime_gpu();

// Faults unless this thread is on the GPU for which a library's handle was made.
void need_current(int gpu, const char* call);

// 10 * major + minor.
int capability(int gpu);

}  // namespace stand_in
