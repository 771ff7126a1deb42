#include "backend/cpu/simd_includes.hpp"

#if defined(__aarch64__) && defined(__GNUC__)

#include <arm_neon.h>

// As in kernels_avx2.cpp.
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#else
#pragma GCC push_options
#ifndef __ARM_FEATURE_DOTPROD
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif
#endif

namespace godwit::cpu::neon {
namespace {

constexpr int kLanes = 4;
constexpr int kStreams = 2;
constexpr int kTilePanels = 1;
constexpr int kIntegerRows = 3;
constexpr std::ptrdiff_t kCacheBytes = 256 << 10;

using Vec = float32x4_t;

inline Vec splat(float value) { return vdupq_n_f32(value); }
inline Vec load(const float* from) { return vld1q_f32(from); }
inline Vec load(const Half* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(reinterpret_cast<const std::uint16_t*>(from))));
}
inline Vec load(const std::int8_t* from) {
  return vcvtq_f32_s32(int32x4_t{from[0], from[1], from[2], from[3]});
}
inline Vec load(const float* from, int count) {
  std::array<float, kLanes> lanes{};
  std::copy_n(from, count, lanes.begin());
  return load(lanes.data());
}
inline void store(float* to, Vec a) { vst1q_f32(to, a); }
inline void store(float* to, Vec a, int count) { std::memcpy(to, &a, count * sizeof(float)); }
inline Vec keep_first(Vec a, int count) {
  return vbslq_f32(vcltq_s32(int32x4_t{0, 1, 2, 3}, vdupq_n_s32(count)), a, splat(0));
}

inline Vec multiply_add(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
inline Vec max(Vec a, Vec b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
inline Vec min(Vec a, Vec b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
inline Vec sqrt(Vec a) { return vsqrtq_f32(a); }
inline unsigned non_zero(Vec a) {
  return vaddvq_u32(vbicq_u32(uint32x4_t{1, 2, 4, 8}, vceqzq_f32(a)));
}
inline Vec bits_to_exponent(Vec a) {
  return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(a), 23));
}
inline float total(Vec a) { return vaddvq_f32(a); }
inline float highest(Vec a) { return vmaxvq_f32(a); }

using Codes = uint32x4_t;

inline Codes load_codes(const void* from) {
  return vreinterpretq_u32_u8(vld1q_u8(static_cast<const std::uint8_t*>(from)));
}
inline Codes load_table(const CodeBook& levels) { return load_codes(levels.data()); }
inline Codes look_up(Codes table, Codes a) {
  return vreinterpretq_u32_u8(vqtbl1q_u8(vreinterpretq_u8_u32(table), vreinterpretq_u8_u32(a)));
}
inline Codes move_to_top(Codes a, int byte) {
  return look_up(a, (Codes{0, 4, 8, 12} + byte) << 24 | 0x808080U);
}
inline Vec to_floats(Codes a) { return vcvtq_f32_s32(vreinterpretq_s32_u32(a)); }

// SDOT takes signed bytes, so an input is split as 256 * high + low, and a quad is one word of high
// bytes and one of low.
struct Dot {
  int32x4_t high;
  int32x4_t low;
};

using Levels = int8x16_t;

constexpr int kWidenBias = kByteBias;

inline Levels widen(Codes a) { return vreinterpretq_s8_u32(a ^ 0x80808080U); }
inline Dot add_first_half(Dot sum, Levels levels, const std::int32_t* quad) {
  return {vdotq_lane_s32(sum.high, levels, vreinterpret_s8_s32(vld1_s32(quad)), 0), sum.low};
}
inline Dot add_second_half(Dot sum, Levels levels, const std::int32_t* quad) {
  return {sum.high, vdotq_lane_s32(sum.low, levels, vreinterpret_s8_s32(vld1_s32(quad)), 1)};
}
inline Vec to_floats(Dot sum) { return vcvtq_f32_s32(vshlq_n_s32(sum.high, 8) + sum.low); }
inline void store_quads(std::int32_t* to, Vec a, Vec b) {
  const int16x8_t whole = vcombine_s16(vmovn_s32(vcvtq_s32_f32(a)), vmovn_s32(vcvtq_s32_f32(b)));
  vst2_s32(to, (int32x2x2_t{{vreinterpret_s32_s8(vrshrn_n_s16(whole, 8)),
                             vreinterpret_s32_s8(vmovn_s16(whole))}}));
}

// clang-format off
#include "backend/cpu/simd_kernels.hpp"
#include "backend/cpu/simd_integers.hpp"
// clang-format on

}  // namespace
}  // namespace godwit::cpu::neon

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const godwit::cpu::Kernels* godwit::cpu::neon_kernels() {
  static constexpr Kernels kKernels = neon::kernels("NEON", neon::integers_or_floats);
  return &kKernels;
}

#else

const godwit::cpu::Kernels* godwit::cpu::neon_kernels() { return nullptr; }

#endif
