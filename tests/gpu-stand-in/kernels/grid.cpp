#include "grid.h"

#include "../driver/report.h"
#include "fibers.h"

namespace stand_in {
namespace {

constexpr unsigned LANES = 32;
static_assert(MOST_THREADS <= MOST_FIBERS);

// The threads that have reached a barrier or a shuffle, in the order in which they came.
struct Meeting {
    Fiber* fibers[MOST_THREADS];
    unsigned count;
};

struct Warp {
    Meeting meeting;
    // The first lane to wake may offer its next value before the last has read this one, so there are two sets.
    double offered[2][LANES];
    unsigned shuffles;
};

Launch running;
Fiber* host;
Meeting barrier;
Warp warps[MOST_THREADS / LANES];
// A stack, `woken_count` high.
Fiber* woken[MOST_THREADS];

unsigned block_threads() { return blockDim.x * blockDim.y; }

Fiber* run_threads();

Fiber* next_fiber() {
    if (woken_count > 0) return woken[--woken_count];
    if (unstarted_count > 0) return new_fiber(run_threads);
    return host;
}

Fiber* run_threads() {
    running.run_threads(running.arguments);
    return next_fiber();
}

// Returns once `expected` threads have come. They go on in the order in which they came.
void meet(Meeting& meeting, unsigned expected) {
    const Dim thread = threadIdx;
    meeting.fibers[meeting.count++] = current_fiber();
    if (meeting.count == expected) {
        while (meeting.count > 0) woken[woken_count++] = meeting.fibers[--meeting.count];
    }
    switch_to(next_fiber());
    threadIdx = thread;
}

void run_block() {
    unstarted_count = block_threads();
    switch_to(next_fiber());
    // Nothing can run any more, so a thread that still waits would wait for ever.
    for (const Warp& warp : warps)
        if (warp.meeting.count > 0) fault("%s: a shuffle lacks one of its lanes", running.name);
    if (barrier.count > 0) fault("%s: not every thread reached a barrier", running.name);
}

Dim position(uint64_t index, Dim extent) { return {unsigned(index % extent.x), unsigned(index / extent.x)}; }

}  // namespace

void run_grid(const Launch& launch) {
    running = launch;
    host = current_fiber();
    gridDim = launch.grid;
    blockDim = launch.block;
    const unsigned threads = block_threads();
    for (unsigned index = 0; index < threads; index++)
        unstarted[index] = position(launch.reverse ? index : threads - 1 - index, blockDim);
    const uint64_t blocks = uint64_t{gridDim.x} * gridDim.y;
    for (uint64_t index = 0; index < blocks; index++) {
        blockIdx = position(launch.reverse ? blocks - 1 - index : index, gridDim);
        run_block();
    }
}

void wait_at_barrier() { meet(barrier, block_threads()); }

double shuffle(unsigned mask, double value, int reach) {
    if (mask != 0xffffffff || unsigned(reach) >= LANES) fault("%s: a shuffle must span one whole warp", running.name);
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    const unsigned lane = thread % LANES;
    Warp& warp = warps[thread / LANES];
    double* offered = warp.offered[warp.shuffles % 2];
    offered[lane] = value;
    if (warp.meeting.count == LANES - 1) warp.shuffles++;
    meet(warp.meeting, LANES);
    return offered[lane ^ reach];
}

}  // namespace stand_in
