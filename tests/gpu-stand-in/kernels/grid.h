// Runs a kernel's grid: block after block, and thread after thread until one has to wait for others.
#pragma once

#include <cstdint>

// Hidden, so that kernels reach these variables directly and not through the library's table of addresses.
#pragma GCC visibility push(hidden)
namespace stand_in {

// The `__launch_bounds__` of every kernel.
constexpr unsigned MOST_THREADS = 256;

struct Dim {
    unsigned x, y;
};

struct Launch {
    const char* name;
    // Calls the kernel for as long as `take_thread` gives it a thread.
    void (*run_threads)(const uint64_t* arguments);
    const uint64_t* arguments;
    Dim grid;
    Dim block;
    bool reverse;
};

// The caller holds the lock, so one kernel runs at a time and its state can be global.
void run_grid(const Launch& launch);

// CUDA's built-in variables.
inline Dim threadIdx, blockIdx, blockDim, gridDim;

// For the running thread: `__syncthreads` and `__shfl_xor_sync`.
void wait_at_barrier();
double shuffle(unsigned mask, double value, int reach);

// The block's threads that have not begun, of which the last goes first.
inline Dim unstarted[MOST_THREADS];
inline unsigned unstarted_count;
// Threads whose wait is over. They go before new ones, so a warp gets as far ahead of the rest as it may.
inline unsigned woken_count;

// Inline, since it is all that a thread costs when it never waits.
inline bool take_thread() {
    if (unstarted_count == 0 || woken_count > 0) return false;
    threadIdx = unstarted[--unstarted_count];
    return true;
}

}  // namespace stand_in
#pragma GCC visibility pop
