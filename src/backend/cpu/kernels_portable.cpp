#include "backend/cpu/simd_includes.hpp"

// Plain loops of a fixed length, which compilers turn into whatever vectors the target has.

namespace godwit::cpu::portable {
namespace {

constexpr int kLanes = 8;
constexpr int kStreams = 2;
constexpr int kTilePanels = 1;
constexpr std::ptrdiff_t kCacheBytes = 256 << 10;

struct Vec {
  std::array<float, kLanes> lane;
};

struct Codes {
  std::array<std::uint32_t, kLanes> lane;
};

template <class Result = Vec, class Function>
inline Result generate(const Function& function) {
  Result result;
  // Left as a loop, this vectorises; unrolled first, it often does not.
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) result.lane[i] = function(i);
  return result;
}

inline Vec splat(float value) {
  return generate([&](int) { return value; });
}
template <class T>
inline Vec load(const T* from) {
  return generate([&](int i) { return to_float(from[i]); });
}
inline Vec load(const std::int8_t* from) {
  return generate([&](int i) { return static_cast<float>(from[i]); });
}
inline Vec load(const float* from, int count) {
  return generate([&](int i) { return i < count ? from[i] : 0.0F; });
}
inline void store(float* to, const Vec& a, int count = kLanes) {
  std::copy_n(a.lane.data(), count, to);
}
inline Vec keep_first(const Vec& a, int count) { return load(a.lane.data(), count); }

inline Vec operator+(const Vec& a, const Vec& b) {
  return generate([&](int i) { return a.lane[i] + b.lane[i]; });
}
inline Vec operator-(const Vec& a, const Vec& b) {
  return generate([&](int i) { return a.lane[i] - b.lane[i]; });
}
inline Vec operator*(const Vec& a, const Vec& b) {
  return generate([&](int i) { return a.lane[i] * b.lane[i]; });
}
inline Vec operator/(const Vec& a, const Vec& b) {
  return generate([&](int i) { return a.lane[i] / b.lane[i]; });
}
inline Vec multiply_add(const Vec& a, const Vec& b, const Vec& c) {
  return generate([&](int i) { return a.lane[i] * b.lane[i] + c.lane[i]; });
}
inline Vec max(const Vec& a, const Vec& b) {
  return generate([&](int i) { return a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]; });
}
inline Vec min(const Vec& a, const Vec& b) {
  return generate([&](int i) { return a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]; });
}
inline Vec sqrt(const Vec& a) {
  return generate([&](int i) { return std::sqrt(a.lane[i]); });
}
inline unsigned non_zero(const Vec& a) {
  unsigned bits = 0;
  for (int i = 0; i < kLanes; ++i) bits |= static_cast<unsigned>(a.lane[i] != 0) << i;
  return bits;
}
inline Vec bits_to_exponent(const Vec& a) {
  return generate(
      [&](int i) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(a.lane[i]) << 23); });
}
inline float total(const Vec& a) {
  const auto& x = a.lane;
  return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

inline Codes load_codes(const void* from) {
  Codes codes;
  std::memcpy(&codes, from, sizeof codes);
  return codes;
}
inline Codes operator|(const Codes& a, const Codes& b) {
  return generate<Codes>([&](int i) { return a.lane[i] | b.lane[i]; });
}
inline Codes operator&(const Codes& a, std::uint32_t b) {
  return generate<Codes>([&](int i) { return a.lane[i] & b; });
}
inline Codes operator^(const Codes& a, std::uint32_t b) {
  return generate<Codes>([&](int i) { return a.lane[i] ^ b; });
}
inline Codes operator+(const Codes& a, std::uint32_t b) {
  return generate<Codes>([&](int i) { return a.lane[i] + b; });
}
inline Codes operator<<(const Codes& a, int count) {
  return generate<Codes>([&](int i) { return a.lane[i] << count; });
}
inline Codes operator>>(const Codes& a, int count) {
  return generate<Codes>([&](int i) { return a.lane[i] >> count; });
}
inline Codes move_to_top(const Codes& a, int byte) { return a >> 8 * byte << 24; }
inline Vec to_floats(const Codes& a) {
  return generate([&](int i) { return static_cast<float>(static_cast<int>(a.lane[i])); });
}
inline Codes load_table(const CodeBook& levels) {
  Codes table{};
  std::memcpy(&table, levels.data(), sizeof levels);
  return table;
}
inline Codes look_up(const Codes& table, const Codes& a) {
  const auto* levels = reinterpret_cast<const std::uint8_t*>(&table);
  return generate<Codes>([&](int i) {
    std::uint32_t word = 0;
    for (int bit = 0; bit < 32; bit += 8)
      word |= std::uint32_t{levels[a.lane[i] >> bit & 0xF]} << bit;
    return word;
  });
}

#include "backend/cpu/simd_kernels.hpp"

}  // namespace
}  // namespace godwit::cpu::portable

namespace godwit::cpu {

const Kernels& portable_kernels() {
  static constexpr Kernels kKernels = portable::kernels(
      "portable",
      [](const DenseMatrix&, int, bool) -> const DenseKernel& { return portable::kFloats; });
  return kKernels;
}

}  // namespace godwit::cpu
