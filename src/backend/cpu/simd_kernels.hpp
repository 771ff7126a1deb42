// The kernels, written once. Each instruction set's file includes this inside a namespace of its
// own, after it has defined:
//
//   kLanes, Vec and its + - * /
//   splat(x); load(floats or halves); store(to, a); total(a); sqrt(a); prefetch(address)
//   load(from, count), store(to, a, count), keep_first(a, count): other lanes are zero or untouched
//   multiply_add(a, b, c)
//   max(a, b), min(a, b): b if either is NaN
//   bits_to_exponent(a): a's bits shifted left by 23
//   load(signed bytes); splat(a half)
//   Codes and its | &; load_codes(words); splat_code(word); shift_left, shift_right(codes, counts)
//   to_floats(codes); look_up(book, codes): the levels of codes below 16

// clang-format off
#include "backend/cpu/simd_math.hpp"
#include "backend/cpu/simd_rows.hpp"
#include "backend/cpu/simd_products.hpp"
#include "backend/cpu/simd_packed.hpp"
#include "backend/cpu/simd_wkv.hpp"
// clang-format on

constexpr Kernels kernels(std::string_view name) {
  return {name, dense, sparse, map, sum, normalize, scan4, scan6, scan7, wkv7, peak, exponentiate};
}
