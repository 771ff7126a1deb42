// simd_integers.hpp for x86, whose dot products take pairs of 16-bit numbers. It is included once
// for each definition of add_pair_dot(dot, levels, pair), in a namespace of its own.

inline Dot add_first_half(Dot sum, const Levels& levels, const std::int32_t* quad) {
  return add_pair_dot(sum, levels.even, quad[0]);
}

inline Dot add_second_half(Dot sum, const Levels& levels, const std::int32_t* quad) {
  return add_pair_dot(sum, levels.odd, quad[1]);
}

#include "backend/cpu/simd_integers.hpp"
