#include "image.h"

#include <elf.h>

#include <cstdio>
#include <cstring>

#include "devices.h"
#include "settings.h"

namespace stand_in {
namespace {

// An image need not be aligned.
template <class Record>
Record record_at(const char* table, size_t index = 0) {
    Record record;
    memcpy(&record, table + index * sizeof record, sizeof record);
    return record;
}

CUresult read_cubin(const char* image, int gpu, std::set<std::string>& names) {
    const auto header = record_at<Elf64_Ehdr>(image);
    if (header.e_machine != EM_CUDA) return CUDA_ERROR_INVALID_IMAGE;
    // Version 8 of the format moved the target up a byte.
    const int target = header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
    if (target / 10 != capability(gpu) / 10 || target > capability(gpu)) return CUDA_ERROR_NO_BINARY_FOR_GPU;

    const char* sections = image + header.e_shoff;
    for (size_t number = 0; number < header.e_shnum; number++) {
        const auto section = record_at<Elf64_Shdr>(sections, number);
        if (section.sh_type != SHT_SYMTAB) continue;
        const char* strings = image + record_at<Elf64_Shdr>(sections, section.sh_link).sh_offset;
        for (size_t index = 0; index < section.sh_size / sizeof(Elf64_Sym); index++) {
            const auto symbol = record_at<Elf64_Sym>(image + section.sh_offset, index);
            if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) names.insert(strings + symbol.st_name);
        }
    }
    return CUDA_SUCCESS;
}

CUresult read_ptx(const char* text, int gpu, std::set<std::string>& names) {
    const char* header = strstr(text, ".version ");
    int major, minor, target;
    if (!header || sscanf(header, ".version %d.%d .target sm_%d", &major, &minor, &target) != 3)
        return CUDA_ERROR_INVALID_IMAGE;
    // PTX 8.1 came with CUDA 12.1, and 9.0 with 13.0.
    if (1000 * (major + 4) + 10 * minor > settings().driver_version) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    if (target > capability(gpu)) return CUDA_ERROR_INVALID_PTX;

    for (const char* name = strstr(text, ".entry "); name; name = strstr(name, ".entry ")) {
        name += strlen(".entry ");
        names.emplace(name, strcspn(name, "("));
    }
    return CUDA_SUCCESS;
}

}  // namespace

CUresult read_image(const char* image, int gpu, std::set<std::string>& names) {
    return strncmp(image, ELFMAG, SELFMAG) == 0 ? read_cubin(image, gpu, names) : read_ptx(image, gpu, names);
}

}  // namespace stand_in
