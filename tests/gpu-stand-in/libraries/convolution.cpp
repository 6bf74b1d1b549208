// Each convolution is a product with a matrix of patches, which has a row for each output pixel.
#include "convolution.h"

#include <algorithm>
#include <vector>

#include "product.h"

namespace stand_in {
namespace {

// Patches are made for so many pixels at a time, which bounds their memory.
constexpr size_t BAND_PIXELS = 512;

// A run of output pixels.
struct Band {
    size_t first, count;
};

std::vector<Band> bands(const Tensor& output) {
    std::vector<Band> all;
    for (size_t first = 0; first < output.pixels(); first += BAND_PIXELS)
        all.push_back({first, std::min(BAND_PIXELS, output.pixels() - first)});
    return all;
}

size_t patch_values(const Tensor& filter) { return filter.values() / filter.count; }

Matrix rows_of(const Bf16* start, size_t length) { return {start, true, length, 1}; }

// Calls `visit(offset in the patches, offset in the input)` for each tap that is not in the padding.
template <class Visit>
void each_tap(const Convolution& convolution, Band band, Visit visit) {
    const auto& [input, filter, output, window] = convolution;
    for (size_t index = 0; index < band.count; index++) {
        const size_t pixel = band.first + index;
        const size_t image = pixel / output.width / output.height;
        const int top = int(pixel / output.width % output.height) * window.stride_down - window.pad_down;
        const int left = int(pixel % output.width) * window.stride_across - window.pad_across;
        for (int row = std::max(top, 0); row < std::min(top + filter.height, input.height); row++) {
            for (int column = std::max(left, 0); column < std::min(left + filter.width, input.width); column++) {
                const size_t tap = (index * filter.height + (row - top)) * filter.width + (column - left);
                const size_t source = (image * input.height + row) * input.width + column;
                visit(tap * input.channels, source * input.channels);
            }
        }
    }
}

std::vector<Bf16> gather_patches(const Convolution& convolution, Band band, const Bf16* inputs) {
    std::vector<Bf16> patches(band.count * patch_values(convolution.filter));
    each_tap(convolution, band, [&](size_t tap, size_t source) {
        std::copy_n(inputs + source, convolution.input.channels, &patches[tap]);
    });
    return patches;
}

}  // namespace

bool Convolution::is_consistent() const {
    const int room_down = input.height + 2 * window.pad_down - filter.height;
    const int room_across = input.width + 2 * window.pad_across - filter.width;
    if (room_down < 0 || room_across < 0 || window.stride_down < 1 || window.stride_across < 1) return false;
    return input.count == output.count && input.channels == filter.channels && output.channels == filter.count &&
           output.height == room_down / window.stride_down + 1 &&
           output.width == room_across / window.stride_across + 1;
}

void Convolution::forward(const Bf16* inputs, const Bf16* filters, float* sums) const {
    const size_t length = patch_values(filter);
    const size_t channels = output.channels;
    for (const Band band : bands(output)) {
        const std::vector<Bf16> patches = gather_patches(*this, band, inputs);
        add_product({.rows = band.count, .columns = channels, .depth = length}, rows_of(patches.data(), length),
                    rows_of(filters, length).transposed(), sums + band.first * channels);
    }
}

void Convolution::input_gradient(const Bf16* filters, const Bf16* gradient, float* sums) const {
    const size_t length = patch_values(filter);
    const size_t channels = output.channels;
    for (const Band band : bands(output)) {
        std::vector<float> patches(band.count * length);
        add_product({.rows = band.count, .columns = length, .depth = channels},
                    rows_of(gradient + band.first * channels, channels), rows_of(filters, length), patches.data());
        each_tap(*this, band, [&](size_t tap, size_t source) {
            for (int channel = 0; channel < input.channels; channel++) sums[source + channel] += patches[tap + channel];
        });
    }
}

void Convolution::filter_gradient(const Bf16* inputs, const Bf16* gradient, float* sums) const {
    const size_t length = patch_values(filter);
    const size_t channels = output.channels;
    for (const Band band : bands(output)) {
        const std::vector<Bf16> patches = gather_patches(*this, band, inputs);
        add_product({.rows = channels, .columns = length, .depth = band.count},
                    rows_of(gradient + band.first * channels, channels).transposed(), rows_of(patches.data(), length),
                    sums);
    }
}

}  // namespace stand_in
