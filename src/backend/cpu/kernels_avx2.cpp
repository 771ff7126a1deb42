#include "backend/cpu/simd_includes.hpp"

#if defined(__x86_64__) && defined(__GNUC__)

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
constexpr int kStreams = 4;
constexpr int kTilePanels = 1;
constexpr std::ptrdiff_t kCacheBytes = 256 << 10;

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
inline unsigned non_zero(Vec a) {
  return _mm256_movemask_ps(_mm256_cmp_ps(a, splat(0), _CMP_NEQ_UQ));
}
inline Vec bits_to_exponent(Vec a) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a), 23));
}
inline float total(Vec a) {
  __m128 x = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
  x += _mm_movehl_ps(x, x);
  return x[0] + x[1];
}
inline float highest(Vec a) {
  __m128 x = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
  x = _mm_max_ps(x, _mm_movehl_ps(x, x));
  return _mm_max_ss(x, _mm_movehdup_ps(x))[0];
}
inline Vec load(const std::int8_t* from) {
  return _mm256_cvtepi32_ps(
      _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

using Codes = std::uint32_t __attribute__((vector_size(32)));

inline __m256i raw(Codes a) { return reinterpret_cast<__m256i>(a); }
inline Codes codes_of(__m256i a) { return reinterpret_cast<Codes>(a); }

inline Codes load_codes(const void* from) {
  return codes_of(_mm256_loadu_si256(static_cast<const __m256i*>(from)));
}
inline Codes load_table(const CodeBook& levels) {
  return codes_of(_mm256_broadcastsi128_si256(
      _mm_loadu_si128(reinterpret_cast<const __m128i*>(levels.data()))));
}
inline Codes look_up(Codes table, Codes a) {
  return codes_of(_mm256_shuffle_epi8(raw(table), raw(a)));
}
inline Codes move_to_top(Codes a, int byte) {
  return look_up(a, (Codes{0, 4, 8, 12, 0, 4, 8, 12} + byte) << 24 | 0x808080U);
}
inline Vec to_floats(Codes a) { return _mm256_cvtepi32_ps(raw(a)); }

// The 16-bit multiply-add is no slower here than the 8-bit one, which would saturate. A quad's
// levels split most cheaply into pairs (0, 2) and (1, 3), so its inputs are stored in that order.
using Dot = Codes;

struct Levels {
  Codes even;
  Codes odd;
};

constexpr int kWidenBias = 0;

inline Levels widen(Codes a) { return {a & 0x00FF00FFU, codes_of(_mm256_srli_epi16(raw(a), 8))}; }
inline void store_quads(std::int32_t* to, Vec a, Vec b) {
  const __m256i packed = _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
  constexpr int kOrder = _MM_SHUFFLE(3, 1, 2, 0);
  _mm256_storeu_si256(
      reinterpret_cast<__m256i*>(to),
      _mm256_shufflehi_epi16(
          _mm256_shufflelo_epi16(_mm256_permute4x64_epi64(packed, kOrder), kOrder), kOrder));
}

// clang-format off
#include "backend/cpu/simd_kernels.hpp"
// clang-format on

namespace plain {

constexpr int kIntegerRows = 4;

inline Dot add_pair_dot(Dot sum, Codes levels, std::int32_t pair) {
  sum += codes_of(_mm256_madd_epi16(raw(levels), _mm256_set1_epi32(pair)));
  asm("" : "+x"(sum));  // Stops the compiler from reassociating and spilling.
  return sum;
}

#include "backend/cpu/simd_pair_dots.hpp"

}  // namespace plain

namespace vnni {

constexpr int kIntegerRows = 5;  // Ten sums cover the instruction's latency.

inline Dot add_pair_dot(Dot sum, Codes levels, std::int32_t pair) {
  // As text, so that the compiler uses AVX-VNNI nowhere else.
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(levels), "x"(_mm256_set1_epi32(pair)));
  return sum;
}

#include "backend/cpu/simd_pair_dots.hpp"  // NOLINT(readability-duplicate-include)

}  // namespace vnni

}  // namespace
}  // namespace godwit::cpu::avx2

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

namespace godwit::cpu {

const Kernels* avx2_kernels() {
  static constexpr Kernels kKernels = avx2::kernels("AVX2", avx2::plain::integers_or_floats);
  return &kKernels;
}

const Kernels* avx_vnni_kernels() {
  static constexpr Kernels kKernels = avx2::kernels("AVX_VNNI", avx2::vnni::integers_or_floats);
  return &kKernels;
}

}  // namespace godwit::cpu

#else

const godwit::cpu::Kernels* godwit::cpu::avx2_kernels() { return nullptr; }
const godwit::cpu::Kernels* godwit::cpu::avx_vnni_kernels() { return nullptr; }

#endif
