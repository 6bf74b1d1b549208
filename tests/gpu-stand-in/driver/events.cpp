// Events: marks in a stream's queue.
#include "devices.h"
#include "report.h"
#include "streams.h"

using namespace stand_in;

struct CUevent_st {
    int gpu = 0;
    // Null until the event is recorded. An event may outlive its stream's handle.
    std::shared_ptr<CUstream_st> stream;
    uint64_t mark = 0;
    bool is_captured = false;

    void reach() const {
        if (stream) stream->run_until(mark);
    }
};

CUresult cuEventCreate(CUevent* event, unsigned) {
    if (current_gpu() == NO_GPU) return CUDA_ERROR_INVALID_CONTEXT;
    *event = new CUevent_st;
    (*event)->gpu = current_gpu();
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    Lock lock;
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    Lock lock;
    if (CUresult error = check_stream(stream)) return error;
    if (event->gpu != stream->gpu) return CUDA_ERROR_INVALID_HANDLE;
    event->stream = find_stream(stream);
    event->mark = stream->finished + stream->queue.size();
    event->is_captured = stream->capture.has_value();
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    Lock lock;
    if (event->is_captured) {
        event->stream->spoil_capture();
        return CUDA_ERROR_CAPTURED_EVENT;
    }
    event->reach();
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    Lock lock;
    if (CUresult error = check_stream(stream)) return error;
    if (event->gpu != stream->gpu) return CUDA_ERROR_INVALID_HANDLE;
    if (!event->stream) return CUDA_SUCCESS;
    if (event->is_captured) fault("cuStreamWaitEvent: a capture over several streams is not modelled");
    if (stream->capture) {
        stream->spoil_capture();
        return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    }
    // A copy, because recording the event again does not move this wait.
    return stream->add([recorded = *event] { recorded.reach(); });
}
