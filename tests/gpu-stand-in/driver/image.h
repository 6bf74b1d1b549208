// Reads what NVRTC compiled. The code in it never runs: only its target and its kernels' names matter.
#pragma once

#include <cuda.h>

#include <set>
#include <string>

namespace stand_in {

// Adds the names of the kernels in a cubin or in PTX text. Fails if this GPU or this driver could not load it.
CUresult read_image(const char* image, int gpu, std::set<std::string>& names);

}  // namespace stand_in
