#include "backend/cpu/simd_includes.hpp"

#if defined(__x86_64__) && defined(__GNUC__)

// GCC 12 warns about the lanes that its own intrinsics leave undefined.
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <immintrin.h>

#define GODWIT_AVX512 "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"

// As in kernels_avx2.cpp.
#ifdef __clang__
#pragma clang attribute push(__attribute__((target(GODWIT_AVX512))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
#endif

namespace godwit::cpu::avx512 {
namespace {

constexpr int kLanes = 16;
constexpr int kStreams = 4;
constexpr int kTilePanels = 4;
constexpr int kIntegerRows = 4;
constexpr std::ptrdiff_t kCacheBytes = 768 << 10;

using Vec = float __attribute__((vector_size(64)));

inline __mmask16 first_lanes(int count) { return static_cast<__mmask16>((1U << count) - 1); }

inline Vec splat(float value) { return _mm512_set1_ps(value); }
inline Vec load(const float* from) { return _mm512_loadu_ps(from); }
inline Vec load(const Half* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
inline Vec load(const std::int8_t* from) {
  return _mm512_cvtepi32_ps(
      _mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}
inline Vec load(const float* from, int count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
inline void store(float* to, Vec a) { _mm512_storeu_ps(to, a); }
inline void store(float* to, Vec a, int count) { _mm512_mask_storeu_ps(to, first_lanes(count), a); }
inline Vec keep_first(Vec a, int count) { return _mm512_maskz_mov_ps(first_lanes(count), a); }

inline Vec multiply_add(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
inline Vec max(Vec a, Vec b) { return _mm512_max_ps(a, b); }
inline Vec min(Vec a, Vec b) { return _mm512_min_ps(a, b); }
inline Vec sqrt(Vec a) { return _mm512_sqrt_ps(a); }
inline unsigned non_zero(Vec a) { return _mm512_cmp_ps_mask(a, splat(0), _CMP_NEQ_UQ); }
inline Vec bits_to_exponent(Vec a) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a), 23));
}
inline float total(Vec a) { return _mm512_reduce_add_ps(a); }
inline float highest(Vec a) { return _mm512_reduce_max_ps(a); }

using Codes = std::uint32_t __attribute__((vector_size(64)));

inline __m512i raw(Codes a) { return reinterpret_cast<__m512i>(a); }
inline Codes codes_of(__m512i a) { return reinterpret_cast<Codes>(a); }

inline Codes load_codes(const void* from) { return codes_of(_mm512_loadu_si512(from)); }
inline Codes load_table(const CodeBook& levels) {
  return codes_of(
      _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(levels.data()))));
}
inline Codes look_up(Codes table, Codes a) {
  return codes_of(_mm512_shuffle_epi8(raw(table), raw(a)));
}
inline Codes move_to_top(Codes a, int byte) {
  const Codes words = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
  return look_up(a, (words + byte) << 24 | 0x808080U);
}
inline Vec to_floats(Codes a) { return _mm512_cvtepi32_ps(raw(a)); }

// A quad is split into pairs (0, 2) and (1, 3), as with AVX2.
using Dot = Codes;

struct Levels {
  Codes even;
  Codes odd;
};

constexpr int kWidenBias = 0;

inline Levels widen(Codes a) { return {a & 0x00FF00FFU, codes_of(_mm512_srli_epi16(raw(a), 8))}; }
inline void store_quads(std::int32_t* to, Vec a, Vec b) {
  const __m512i packed = _mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b));
  const __m512i quads = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed);
  constexpr int kOrder = _MM_SHUFFLE(3, 1, 2, 0);
  _mm512_storeu_si512(to, _mm512_shufflehi_epi16(_mm512_shufflelo_epi16(quads, kOrder), kOrder));
}

#include "backend/cpu/simd_kernels.hpp"

namespace plain {

inline Dot add_pair_dot(Dot sum, Codes levels, std::int32_t pair) {
  sum += codes_of(_mm512_madd_epi16(raw(levels), _mm512_set1_epi32(pair)));
  asm("" : "+v"(sum));  // Stops the compiler from reassociating and spilling.
  return sum;
}

#include "backend/cpu/simd_pair_dots.hpp"

}  // namespace plain

namespace vnni {

inline Dot add_pair_dot(Dot sum, Codes levels, std::int32_t pair) {
  // With the intrinsic, GCC 12 copies every sum to another register and back.
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(levels), "v"(_mm512_set1_epi32(pair)));
  return sum;
}

#include "backend/cpu/simd_pair_dots.hpp"  // NOLINT(readability-duplicate-include)

}  // namespace vnni

#include "backend/cpu/simd_bfloats.hpp"

}  // namespace
}  // namespace godwit::cpu::avx512

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

namespace godwit::cpu {

const Kernels* avx512_kernels() {
  static constexpr Kernels kKernels = avx512::kernels("AVX512", avx512::plain::integers_or_floats);
  return &kKernels;
}

const Kernels* avx512_vnni_kernels() {
  static constexpr Kernels kKernels =
      avx512::kernels("AVX512_VNNI", avx512::vnni::integers_or_floats);
  return &kKernels;
}

const Kernels* avx512_bf16_kernels() {
  static constexpr Kernels kKernels = avx512::kernels("AVX512_BF16", avx512::bfloats_for_halves);
  return &kKernels;
}

const Kernels* amx_kernels() {
  static constexpr Kernels kKernels = avx512::kernels("AMX", avx512::amx_for_many_rows);
  return &kKernels;
}

}  // namespace godwit::cpu

#else

const godwit::cpu::Kernels* godwit::cpu::avx512_kernels() { return nullptr; }
const godwit::cpu::Kernels* godwit::cpu::avx512_vnni_kernels() { return nullptr; }
const godwit::cpu::Kernels* godwit::cpu::avx512_bf16_kernels() { return nullptr; }
const godwit::cpu::Kernels* godwit::cpu::amx_kernels() { return nullptr; }

#endif
