// The matrix product behind both cuBLASLt and cuDNN. It sums in f32, always in the same order.
#pragma once

#include <cstddef>

namespace stand_in {

// A view of f32 or bf16 values. The steps count values.
struct Matrix {
    const void* start;
    bool is_bf16;
    size_t row_step;
    size_t column_step;

    Matrix transposed() const { return {start, is_bf16, column_step, row_step}; }
};

struct ProductShape {
    size_t rows;
    size_t columns;
    size_t depth;
};

// Adds `left` times `right` to `sums`, whose rows lie one after another. The caller holds the lock.
void add_product(ProductShape shape, Matrix left, Matrix right, float* sums);

}  // namespace stand_in
