// The one file that depends on `--cuda`.
#include "settings.h"

namespace stand_in {

Release release() {
    if (CUDA_MAJOR == 12) return {.driver = 12020, .runtime = 12010, .cublaslt = 120103};
    return {.driver = 13000, .runtime = 13000, .cublaslt = 130002};
}

}  // namespace stand_in
