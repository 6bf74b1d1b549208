// Streams, which are as lazy as CUDA allows: nothing runs until the host waits for it or the queue is full.
// So a missing wait shows.
#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace stand_in {

using Work = std::function<void()>;

struct Queued {
    Work work;
    // The places that it takes in the queue: one, or for a graph one for each node.
    size_t places;
};

struct Capture {
    std::vector<Work> nodes;
    bool is_spoilt = false;
};

}  // namespace stand_in

struct CUstream_st {
    int gpu = 0;
    std::deque<stand_in::Queued> queue;
    size_t places_taken = 0;
    // How much work has run. An event is a value that this will reach.
    uint64_t finished = 0;
    std::optional<stand_in::Capture> capture;

    // Runs queued work until `finished` reaches the mark, or none is left.
    void run_until(uint64_t mark = UINT64_MAX);
    // Queues the work, or records it during a capture.
    CUresult add(stand_in::Work work, size_t places = 1);
    void spoil_capture();
};

namespace stand_in {

// Null unless the handle is of a live stream. The caller holds the lock.
std::shared_ptr<CUstream_st> find_stream(CUstream handle);

// Fails unless the stream is live and of this thread's GPU. The caller holds the lock.
CUresult check_stream(CUstream stream);

// Checks the stream, and adds the work to it.
CUresult submit(CUstream stream, Work work);

// Waits for all of a GPU's streams, which spoils their captures. Many calls do this without saying so.
CUresult synchronise_device(int gpu);

}  // namespace stand_in
