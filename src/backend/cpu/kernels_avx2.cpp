#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels.hpp"
#include "base/dtype.hpp"

#if defined(__x86_64__) && defined(__GNUC__)

#include <cpuid.h>
#include <immintrin.h>

// A pragma after the includes, rather than a compiler flag, keeps AVX2 out of inline functions
// that the linker might share with code that runs on any processor.
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c")
#endif

namespace godwit::cpu::avx2 {
namespace {

constexpr int kLanes = 8;

using Vec = float __attribute__((vector_size(32)));

inline __m256i first_lanes(int count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

inline Vec splat(float value) { return _mm256_set1_ps(value); }
inline Vec load(const float* from) { return _mm256_loadu_ps(from); }
inline Vec load(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
inline Vec load(const float* from, int count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}
inline void store(float* to, Vec a) { _mm256_storeu_ps(to, a); }
inline void store(float* to, Vec a, int count) { _mm256_maskstore_ps(to, first_lanes(count), a); }
inline Vec keep_first(Vec a, int count) {
  return _mm256_and_ps(a, _mm256_castsi256_ps(first_lanes(count)));
}

inline Vec multiply_add(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
inline Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
inline Vec min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
inline Vec sqrt(Vec a) { return _mm256_sqrt_ps(a); }
inline Vec bits_to_exponent(Vec a) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a), 23));
}
inline float total(Vec a) {
  __m128 x = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
  x += _mm_movehl_ps(x, x);
  return x[0] + x[1];
}
inline Vec splat(Half value) {
  return _mm256_cvtph_ps(_mm_set1_epi16(static_cast<std::int16_t>(value)));
}
inline Vec load(const std::int8_t* from) {
  return _mm256_cvtepi32_ps(
      _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

using Codes = long long __attribute__((vector_size(32)));

inline Codes load_codes(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
inline Codes splat_code(std::uint32_t word) { return _mm256_set1_epi32(static_cast<int>(word)); }
inline Codes shift_left(Codes a, Codes counts) { return _mm256_sllv_epi32(a, counts); }
inline Codes shift_right(Codes a, Codes counts) { return _mm256_srlv_epi32(a, counts); }
inline Vec to_floats(Codes a) { return _mm256_cvtepi32_ps(a); }
inline Vec look_up(const CodeBook& book, Codes a) {
  const __m256i levels =
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(book.data())));
  return to_floats(_mm256_srai_epi32(_mm256_shuffle_epi8(levels, _mm256_slli_epi32(a, 24)), 24));
}

inline void prefetch(const void* address) { __builtin_prefetch(address); }

#include "backend/cpu/simd_kernels.hpp"

}  // namespace
}  // namespace godwit::cpu::avx2

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

namespace godwit::cpu {

const Kernels* avx2_kernels() {
  static constexpr Kernels kKernels = avx2::kernels("AVX2");
  // Not every compiler's __builtin_cpu_supports knows F16C.
  unsigned unused = 0;
  unsigned features = 0;
  const bool f16c =
      __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
  return f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &kKernels
                                                                                 : nullptr;
}

}  // namespace godwit::cpu

#else

const godwit::cpu::Kernels* godwit::cpu::avx2_kernels() { return nullptr; }

#endif
