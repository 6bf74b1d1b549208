// The usual blocked product: parts of both operands are packed to fit the caches, and a tile of sums stays in
// registers.
#include "product.h"

#include <immintrin.h>

#include <algorithm>

#include "../bf16.h"

namespace stand_in {
namespace {

// Twelve of AVX2's sixteen registers.
constexpr size_t TILE_ROWS = 6;
constexpr size_t TILE_COLUMNS = 16;
constexpr ProductShape PART = {.rows = 16 * TILE_ROWS, .columns = 32 * TILE_COLUMNS, .depth = 256};

alignas(64) float packed_left[PART.rows * PART.depth];
alignas(64) float packed_right[PART.columns * PART.depth];

float as_float(float value) { return value; }
float as_float(Bf16 value) { return widen(value); }

// Writes up to `width` rows as [column][row], and pads them with zeros.
template <size_t width, class Value>
void pack_strip(const Value* from, const Matrix& matrix, size_t rows, size_t depth, float* __restrict to) {
    if (rows == width && matrix.row_step == 1) {
        for (size_t column = 0; column < depth; column++)
            for (size_t row = 0; row < width; row++)
                to[column * width + row] = as_float(from[column * matrix.column_step + row]);
        return;
    }
    if (rows < width) std::fill_n(to, width * depth, 0.0f);
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < depth; column++)
            to[column * width + row] = as_float(from[row * matrix.row_step + column * matrix.column_step]);
}

// Packs the part of a matrix that begins at `top` and `left`, in strips of `width` rows.
template <size_t width>
void pack(const Matrix& matrix, size_t top, size_t left, size_t rows, size_t depth, float* to) {
    for (size_t row = 0; row < rows; row += width) {
        const size_t offset = (top + row) * matrix.row_step + left * matrix.column_step;
        const size_t count = std::min(width, rows - row);
        if (matrix.is_bf16)
            pack_strip<width>(static_cast<const Bf16*>(matrix.start) + offset, matrix, count, depth, to + row * depth);
        else
            pack_strip<width>(static_cast<const float*>(matrix.start) + offset, matrix, count, depth, to + row * depth);
    }
}

void add_tile(ProductShape tile, const float* left, const float* right, float* sums, size_t row_step) {
    __m256 totals[TILE_ROWS][2] = {};
    for (size_t step = 0; step < tile.depth; step++) {
        const __m256 first = _mm256_load_ps(right + step * TILE_COLUMNS);
        const __m256 second = _mm256_load_ps(right + step * TILE_COLUMNS + 8);
        for (size_t row = 0; row < TILE_ROWS; row++) {
            const __m256 factor = _mm256_set1_ps(left[step * TILE_ROWS + row]);
            totals[row][0] = _mm256_fmadd_ps(factor, first, totals[row][0]);
            totals[row][1] = _mm256_fmadd_ps(factor, second, totals[row][1]);
        }
    }
    alignas(32) float values[TILE_ROWS][TILE_COLUMNS];
    for (size_t row = 0; row < TILE_ROWS; row++) {
        _mm256_store_ps(values[row], totals[row][0]);
        _mm256_store_ps(values[row] + 8, totals[row][1]);
    }
    for (size_t row = 0; row < tile.rows; row++)
        for (size_t column = 0; column < tile.columns; column++) sums[row * row_step + column] += values[row][column];
}

void add_packed(ProductShape part, float* sums, size_t row_step) {
    for (size_t column = 0; column < part.columns; column += TILE_COLUMNS) {
        for (size_t row = 0; row < part.rows; row += TILE_ROWS) {
            const ProductShape tile = {.rows = std::min(TILE_ROWS, part.rows - row),
                                       .columns = std::min(TILE_COLUMNS, part.columns - column),
                                       .depth = part.depth};
            add_tile(tile, packed_left + row * part.depth, packed_right + column * part.depth,
                     sums + row * row_step + column, row_step);
        }
    }
}

}  // namespace

void add_product(ProductShape shape, Matrix left, Matrix right, float* sums) {
    ProductShape part;
    for (size_t column = 0; column < shape.columns; column += PART.columns) {
        part.columns = std::min(PART.columns, shape.columns - column);
        for (size_t step = 0; step < shape.depth; step += PART.depth) {
            part.depth = std::min(PART.depth, shape.depth - step);
            pack<TILE_COLUMNS>(right.transposed(), column, step, part.columns, part.depth, packed_right);
            for (size_t row = 0; row < shape.rows; row += PART.rows) {
                part.rows = std::min(PART.rows, shape.rows - row);
                pack<TILE_ROWS>(left, row, step, part.rows, part.depth, packed_left);
                add_packed(part, sums + row * shape.columns + column, shape.columns);
            }
        }
    }
}

}  // namespace stand_in
