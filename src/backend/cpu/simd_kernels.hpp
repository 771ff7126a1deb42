// The kernels, written once. Each instruction set's file includes this inside a namespace of its
// own, after it has defined:
//
//   kStreams, kTilePanels: how many panels one row, and several rows, take at once; kCacheBytes
//   kLanes, Vec and its + - * /
//   splat(x); load(floats, halves or signed bytes); store(to, a); total(a); sqrt(a)
//   load(from, count), store(to, a, count), keep_first(a, count): other lanes are zero or untouched
//   multiply_add(a, b, c)
//   max(a, b), min(a, b): b if either is NaN
//   non_zero(a): a bit for each lane that is not zero
//   bits_to_exponent(a): a's bits shifted left by 23
//   Codes, which has a word in each lane; its |, and its & ^ + << >> with a number
//   load_codes(words); to_floats(codes), which takes them as signed
//   move_to_top(codes, j): byte j of each word becomes its highest, and the others zero
//   load_table(16 bytes); look_up(table, codes): replaces each byte, which is below 16

// clang-format off
#include "backend/cpu/simd_math.hpp"
#include "backend/cpu/simd_rows.hpp"
#include "backend/cpu/simd_panels.hpp"
#include "backend/cpu/simd_dequantise.hpp"
#include "backend/cpu/simd_floats.hpp"
#include "backend/cpu/simd_sparse.hpp"
#include "backend/cpu/simd_wkv.hpp"
// clang-format on

constexpr Kernels kernels(std::string_view name, decltype(Kernels::dense) dense) {
  return {name, kLanes,    kCacheBytes, dense, list_active, sparse, finish, map,         multiply,
          sum,  normalize, scan4,       scan6, scan7,       wkv7,   peak,   exponentiate};
}
