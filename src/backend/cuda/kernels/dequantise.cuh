#pragma once

#include "backend/cuda/kernels/common.cuh"

// Dequantisation in registers. Codes first become bytes that hold their level plus 128.

namespace godwit::cuda {

/// Values are dequantised in runs of this many.
constexpr int kRun = 8;

__device__ inline const std::byte* quantised_row(const Matrix& matrix, int row) {
  return static_cast<const std::byte*>(matrix.rows.data) +
         static_cast<std::int64_t>(row) * matrix.format.pitch;
}

template <class T>
__device__ inline T item(const std::byte* section, int index) {
  return reinterpret_cast<const T*>(section)[index];
}

/// As __byte_perm(), but a selector with its top bit set replicates the byte's sign.
__device__ inline unsigned permute(unsigned low, unsigned high, unsigned selectors) {
  unsigned result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selectors));
  return result;
}

/// word >> 16 on the multiplier, which dequantisation leaves idle while it saturates the shifter.
__device__ inline unsigned high_half(unsigned word) { return __dp2a_lo(word, 0x0100U, 0U); }

struct Words {
  unsigned lane[4];

  __device__ unsigned operator[](int i) const { return lane[i]; }
};

/// Each lane passes the address of 16 bytes. Lane 4g + c gets, as word n, word c of lane 8n + g's.
__device__ inline Words ldmatrix(unsigned address) {
  Words words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.lane[0]), "=r"(words.lane[1]), "=r"(words.lane[2]), "=r"(words.lane[3])
               : "r"(address)
               : "memory");
  return words;
}

/// Lane 4g + c gets, as word n, half g of the bytes of lanes 8n + 2c and 8n + 2c + 1.
__device__ inline Words ldmatrix_trans(unsigned address) {
  Words words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.lane[0]), "=r"(words.lane[1]), "=r"(words.lane[2]), "=r"(words.lane[3])
               : "r"(address)
               : "memory");
  return words;
}

/// The magnitudes of a code book's levels, a byte each. Levels 0 to 7 are <= 0, the rest >= 0.
struct Magnitudes {
  unsigned words[4];
};

__host__ __device__ inline Magnitudes book_of(const QuantFormat& format) {
  return {{format.levels[0], format.levels[1], format.levels[2], format.levels[3]}};
}

struct ByteCodes {
  using Codes = uint2;  ///< Of a run.

  __device__ static uint2 bytes(const Magnitudes& /*book*/, Codes codes) { return codes; }
};

struct NibbleCodes {
  using Codes = unsigned;

  /// Looks up the four codes in the low 16 bits. A magnitude's sign bit is zero, so each half of
  /// the code book yields 0 for the other half's codes.
  __device__ static unsigned four(const Magnitudes& book, Codes codes) {
    return 0x80808080 + permute(book.words[2], book.words[3], codes ^ 0x8888) -
           permute(book.words[0], book.words[1], codes);
  }

  __device__ static uint2 bytes(const Magnitudes& book, Codes codes) {
    return {four(book, codes), four(book, high_half(codes))};
  }
};

/// Broadcasts one half of a pair.
__device__ inline __half2 both(__half2 pair, int half) {
  return half == 0 ? __low2half2(pair) : __high2half2(pair);
}

/// Converts two of the bytes to fp16, by placing each in the mantissa of 1024, and scales them.
__device__ inline unsigned scaled_pair(unsigned bytes, int first, int second, __half2 scales) {
  const auto biased =
      bit_cast<__half2>(__byte_perm(bytes, 0x64646464, 0x4040 + first + second * 0x100));
  return bit_cast<unsigned>(__hmul2_rn(__hsub2_rn(biased, __float2half2_rn(1024 + 128)), scales));
}

/// The bytes of a run in any format. It may read up to 8 bytes past the codes.
__device__ inline uint2 any_bytes(const QuantFormat& format, const std::byte* codes, int run) {
  const int bits = format.bits;
  const int byte = run * bits;
  const unsigned first = item<unsigned>(codes, byte / 4);
  if (bits == 4 && format.offsets == 0) return NibbleCodes::bytes(book_of(format), first);
  // A run of up to 6 bytes starts at an even address or is shorter, so two words hold it.
  const unsigned second = item<unsigned>(codes, byte / 4 + 1);
  if (bits == 8) return {first, second};
  const auto spread = [&](unsigned four) {
    const unsigned mask = ((1U << bits) - 1) * 0x00010001;
    const unsigned pairs = __byte_perm(four, four >> 2 * bits, 0x5410);
    return (pairs & mask) + (pairs >> bits & mask) * 0x100 + (128 - format.zero) * 0x01010101U;
  };
  const unsigned low = __funnelshift_r(first, second, byte % 4 * 8);
  return {spread(low), spread(__funnelshift_r(low, second >> byte % 4 * 8, 4 * bits))};
}

/// The values of a run in any format.
__device__ inline Floats<kRun> any_values(const QuantFormat& format, const std::byte* row,
                                          int run) {
  const auto read = [&](int halves, int factors) {
    const float shared = __half2float(item<__half>(row + halves, run * kRun >> format.block_shift));
    if (format.group_shift == 0) return shared;
    return shared * item<signed char>(row + factors, run * kRun >> format.group_shift);
  };
  const uint2 bytes = any_bytes(format, row, run);
  const float scale = read(format.scales, format.factors);
  const float offset = format.offsets > 0 ? read(format.offsets, format.offset_factors) : 0;
  Floats<kRun> values;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    // A byte is converted by placing it in the mantissa of 2^23.
    const unsigned biased = __byte_perm(i < 4 ? bytes.x : bytes.y, 0x4B000000, 0x7440 + i % 4);
    values[i] = fmaf(scale, __uint_as_float(biased) - (0x1p23F + 128), offset);
  }
  return values;
}

/// A run of a matrix in any encoding.
__device__ inline Floats<kRun> load_any(const Matrix& matrix, int row, int column) {
  if (matrix.format.bits == 0) return load<kRun>(matrix.rows, row, column);
  return any_values(matrix.format, quantised_row(matrix, row), column / kRun);
}

}  // namespace godwit::cuda
