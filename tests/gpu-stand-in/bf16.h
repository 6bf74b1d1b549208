// bf16 numbers: the upper half of a float.
#pragma once

#include <cstdint>

namespace stand_in {

using Bf16 = uint16_t;

inline float widen(Bf16 value) { return __builtin_bit_cast(float, uint32_t{value} << 16); }

// Rounds to the nearest, and a tie to even.
inline Bf16 narrow(float value) {
    const uint32_t bits = __builtin_bit_cast(uint32_t, value);
    const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    return value != value ? 0x7fff : rounded >> 16;
}

}  // namespace stand_in
