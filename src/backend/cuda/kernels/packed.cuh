#pragma once

#include "backend/cuda/kernels/common.cuh"

// Reading packed matrices. Loading and decoding are apart, so that kernels can keep loads in
// flight.

namespace godwit::cuda {

/// What decoding takes. The first two are the quick ways for 8 and 4 bits.
enum class Unpack { Bytes, Nibbles, Any };

inline Unpack unpack_for(const PackedFormat& format) {
  if (format.bits == 8) return Unpack::Bytes;
  return format.bits == 4 ? Unpack::Nibbles : Unpack::Any;
}

constexpr int kRun = 8;
constexpr int kRunsPerStrip = kStrip / kRun;

struct Affine {
  float scale;
  float offset;
};

/// Eight consecutive values, still packed.
struct Run {
  uint2 codes;
  Affine affine;
};

__device__ inline const std::byte* packed_row(const Matrix& matrix, int row) {
  return static_cast<const std::byte*>(matrix.rows.data) +
         static_cast<std::int64_t>(row) * matrix.format.pitch;
}

template <class T>
__device__ inline T fetch(const std::byte* section, int index) {
  return __ldg(reinterpret_cast<const T*>(section) + index);
}

__device__ inline Affine load_affine(const PackedFormat& format, const std::byte* row, int column) {
  const auto read = [&](int halves, int factors) {
    const float shared = __half2float(fetch<__half>(row + halves, column >> format.block_shift));
    return format.group_shift > 0
               ? shared * fetch<signed char>(row + factors, column >> format.group_shift)
               : shared;
  };
  return {read(format.scales, format.factors),
          format.offsets > 0 ? read(format.offsets, format.offset_factors) : 0};
}

template <Unpack kUnpack>
__device__ inline Run load_run(const PackedFormat& format, const std::byte* row, int column) {
  Run run{{}, load_affine(format, row, column)};
  if constexpr (kUnpack == Unpack::Bytes) {
    run.codes = fetch<uint2>(row, column / kRun);
  } else if constexpr (kUnpack == Unpack::Nibbles) {
    run.codes.x = fetch<unsigned>(row, column / kRun);
  } else {  // A row's pitch leaves room for reading past its last code.
    const int byte = column / kRun * format.bits;
    const unsigned middle = fetch<unsigned>(row, byte / 4 + 1);
    run.codes = {__funnelshift_r(fetch<unsigned>(row, byte / 4), middle, byte % 4 * 8),
                 __funnelshift_r(middle, fetch<unsigned>(row, byte / 4 + 2), byte % 4 * 8)};
  }
  return run;
}

/// A whole strip, in the widest loads. Bytes and nibbles have one scale for all of it.
template <Unpack kUnpack>
__device__ inline void load_strip(const PackedFormat& format, const std::byte* row, int column,
                                  Run (&runs)[kRunsPerStrip]) {
  if constexpr (kUnpack == Unpack::Any) {
#pragma unroll
    for (int n = 0; n < kRunsPerStrip; ++n)
      runs[n] = load_run<kUnpack>(format, row, column + n * kRun);
  } else {
    const Affine affine = load_affine(format, row, column);
    const uint4 a = fetch<uint4>(row, column / (kUnpack == Unpack::Bytes ? 16 : 32));
    if constexpr (kUnpack == Unpack::Bytes) {
      const uint4 b = fetch<uint4>(row, column / 16 + 1);
      runs[0].codes = {a.x, a.y}, runs[1].codes = {a.z, a.w}, runs[2].codes = {b.x, b.y},
      runs[3].codes = {b.z, b.w};
    } else {
      runs[0].codes = {a.x, 0}, runs[1].codes = {a.y, 0}, runs[2].codes = {a.z, 0},
      runs[3].codes = {a.w, 0};
    }
    for (Run& run : runs) run.affine = affine;
  }
}

/// The levels, plus 128, of the four 4-bit codes in the low half of a word.
__device__ inline unsigned look_up(const PackedFormat& format, unsigned codes) {
  const unsigned low = __byte_perm(format.levels[0], format.levels[1], codes & 0x7777);
  const unsigned high = __byte_perm(format.levels[2], format.levels[3], codes & 0x7777);
  return __byte_perm(low, high, 0x3210 | (codes & 0x8888) >> 1);
}

/// An integer below 2^23 becomes a float by taking the place of this one's zero fraction.
constexpr unsigned kTwoTo23 = 0x4B000000;

template <Unpack kUnpack>
__device__ inline Floats<kRun> decode(const PackedFormat& format, const Run& run) {
  uint2 bytes = run.codes;
  if (kUnpack == Unpack::Nibbles || (kUnpack == Unpack::Any && format.bits == 4)) {
    bytes = {look_up(format, run.codes.x), look_up(format, run.codes.x >> 16)};
  } else if (kUnpack == Unpack::Any && format.bits < 8) {
    const auto spread = [&](unsigned codes) {
      unsigned result = 0;
      for (int i = 0; i < 4; ++i)
        result |= (codes >> (i * format.bits) & ((1U << format.bits) - 1)) << (i * 8);
      return result + (128 - format.zero) * 0x01010101U;
    };
    bytes = {spread(run.codes.x),
             spread(__funnelshift_r(run.codes.x, run.codes.y, 4 * format.bits))};
  }
  Floats<kRun> values;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const float level =
        __uint_as_float(__byte_perm(i < 4 ? bytes.x : bytes.y, kTwoTo23, 0x7440 + i % 4)) -
        (0x1p23F + 128);
    values[i] = fmaf(run.affine.scale, level, run.affine.offset);
  }
  return values;
}

__device__ inline uint4 to_halves(const Floats<kRun>& values) {
  const auto pair = [&](int i) {
    const __half2_raw halves = __floats2half2_rn(values[i], values[i + 1]);
    return static_cast<unsigned>(halves.y) << 16 | halves.x;
  };
  return {pair(0), pair(2), pair(4), pair(6)};
}

/// Eight values of a matrix in any encoding, for the kernels that need no speed.
__device__ inline Floats<kRun> load_any(const Matrix& matrix, int row, int column) {
  if (matrix.format.bits == 0) return load<kRun>(matrix.rows, row, column);
  return decode<Unpack::Any>(matrix.format,
                             load_run<Unpack::Any>(matrix.format, packed_row(matrix, row), column));
}

}  // namespace godwit::cuda
