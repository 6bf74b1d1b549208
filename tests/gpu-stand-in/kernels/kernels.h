// The product's kernels, compiled for the CPU.
#pragma once

#include <cstddef>

#include "grid.h"

namespace stand_in {

struct Parameter {
    enum Kind { pointer, size, real } kind;
    // Of what a pointer points to.
    size_t alignment;
};

struct Kernel {
    const char* name;
    const Parameter* parameters;
    size_t parameter_count;
    void (*run_threads)(const uint64_t* arguments);
};

// Null if there is none of this name.
const Kernel* find_kernel(const char* name);

}  // namespace stand_in
