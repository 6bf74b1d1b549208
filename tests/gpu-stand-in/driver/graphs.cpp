// Captures, and the graphs that they record: lists of work.
#include <unistd.h>

#include "devices.h"
#include "report.h"
#include "settings.h"
#include "streams.h"

using namespace stand_in;

struct CUgraph_st {
    int gpu;
    // Shared, because a queued launch outlives the graph's handle.
    std::shared_ptr<const std::vector<Work>> nodes;
};

struct CUgraphExec_st {
    CUgraph_st graph;
};

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    {
        Lock lock;
        if (CUresult error = check_stream(stream)) return error;
        if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
        stream->capture = Capture{};
        log_event(stream->gpu, "capture");
    }
    // Without the lock, so that other threads have time to spoil the capture.
    usleep(1000 * settings().capture_ms);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
    Lock lock;
    if (CUresult error = check_stream(stream)) return error;
    if (!stream->capture)
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
    else
        *status = stream->capture->is_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    Lock lock;
    *graph = nullptr;
    if (CUresult error = check_stream(stream)) return error;
    if (!stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    Capture capture = std::move(*stream->capture);
    stream->capture.reset();
    if (capture.is_spoilt) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *graph = new CUgraph_st{stream->gpu, std::make_shared<std::vector<Work>>(std::move(capture.nodes))};
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    *executable = new CUgraphExec_st{*graph};
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    delete executable;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    Lock lock;
    if (CUresult error = check_stream(stream)) return error;
    if (executable->graph.gpu != stream->gpu) return CUDA_ERROR_INVALID_HANDLE;
    log_event(stream->gpu, "graph-launch");
    const size_t omitted = settings().planted == Planted::replay ? 1 : 0;
    const auto nodes = executable->graph.nodes;
    const auto replay = [nodes, omitted] {
        for (size_t index = 0; index + omitted < nodes->size(); index++) (*nodes)[index]();
    };
    return stream->add(replay, nodes->size());
}
