// The arithmetic of cuDNN's three convolutions, on bf16 in NHWC.
#pragma once

#include <cstddef>

#include "../bf16.h"

namespace stand_in {

// For a filter, `count` is the number of filters.
struct Tensor {
    int count, channels, height, width;

    size_t pixels() const { return size_t(count) * height * width; }
    size_t values() const { return pixels() * channels; }
};

struct Window {
    int pad_down, pad_across, stride_down, stride_across;
};

struct Convolution {
    Tensor input, filter, output;
    Window window;

    bool is_consistent() const;

    // Each adds its result to `sums`. The caller holds the lock.
    void forward(const Bf16* inputs, const Bf16* filters, float* sums) const;
    void input_gradient(const Bf16* filters, const Bf16* gradient, float* sums) const;
    void filter_gradient(const Bf16* inputs, const Bf16* gradient, float* sums) const;
};

}  // namespace stand_in
