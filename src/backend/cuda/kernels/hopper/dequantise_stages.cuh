#pragma once

#include "backend/cuda/kernels/hopper/instructions.cuh"
#include "backend/cuda/kernels/mma.cuh"
#include "backend/cuda/kernels/quantised_tiles.cuh"

// Eight warps dequantise a box of codes and a box of scales from shared memory into wgmma's A
// fragments in registers. The order of a fragment's inputs is fixed, but a warp may choose its 16
// outputs.

namespace godwit::cuda::hopper {

constexpr int kStageOutputs = 128;
constexpr int kStageInputs = kLineHalves;
/// The narrowest box has this many scales in each line.
constexpr int kBoxScales = 8;
constexpr int kScaleLineBytes = kBoxScales * sizeof(__half);

struct StripWeights {
  HalfBlock blocks[kStrip / kBlockSide];

  /// Keeps the compiler from delaying the dequantisation.
  __device__ void pin() {
    for (HalfBlock& block : blocks)
      asm volatile("" : "+r"(block.x), "+r"(block.y), "+r"(block.z), "+r"(block.w)::"memory");
  }
};

/// The outputs that a lane's rows g and g + 8 stand for.
struct OwnOutputs {
  int upper, lower;
};

/// Where TMA's swizzle puts a 16-byte piece, in a box with lines of 64 or 128 bytes.
template <int kBytes>
__device__ inline unsigned swizzled_offset(unsigned line, unsigned piece) {
  return line * kBytes + (piece ^ line * kBytes / 128 % (kBytes / 16)) * 16;
}

struct Place {
  __device__ static unsigned warp() { return threadIdx.x / kWarp; }
  __device__ static unsigned lane() { return threadIdx.x % kWarp; }
  __device__ static unsigned line() { return lane() / 4; }
  __device__ static unsigned part() { return lane() % 4; }
};

struct ByOutput : Place {
  static constexpr bool kByInput = false;

  __device__ static OwnOutputs outputs() {
    const int upper = warp() * kBlockSide + line();
    return {upper, upper + 8};
  }

  __device__ static __half2 scale(unsigned scales, int output, unsigned step, int strip) {
    const unsigned pair = step % (kBoxScales / 2) * sizeof(__half2);
    return both(load_shared<__half2>(scales + output * kScaleLineBytes + pair), strip);
  }
};

struct HalvesByOutput : ByOutput {
  __device__ StripWeights dequantise(unsigned codes, unsigned /*scales*/, int /*step*/,
                                     int strip) const {
    const auto block = [&](int n) {
      return bit_cast<HalfBlock>(
          ldmatrix(codes + swizzled_offset<128>(warp() * kBlockSide + lane() % kBlockSide,
                                                strip * 4 + n * 2 + lane() / kBlockSide)));
    };
    return {block(0), block(1)};
  }
};

struct BytesByOutput : ByOutput {
  __device__ StripWeights dequantise(unsigned codes, unsigned scales, int step, int strip) const {
    const auto [upper, lower] = outputs();
    const __half2 above = scale(scales, upper, step, strip);
    const __half2 below = scale(scales, lower, step, strip);
    const auto block = [&](int n) -> HalfBlock {
      const unsigned own = codes + swizzled_offset<64>(upper, strip * 2 + n) + part() * 2;
      const auto pair = [&](int offset, __half2 by) {
        return scaled_pair(load_shared<std::uint16_t>(own + offset), 0, 1, by);
      };
      constexpr int kLower = 8 * 64;  // The swizzle repeats every eight lines.
      return {pair(0, above), pair(kLower, below), pair(8, above), pair(kLower + 8, below)};
    };
    return {block(0), block(1)};
  }
};

struct NibblesByOutput : ByOutput {
  Magnitudes magnitudes;

  __device__ StripWeights dequantise(unsigned codes, unsigned scales, int step, int strip) const {
    // A lane takes one byte of each word of the strip.
    const auto row = [&](int output) -> uint4 {
      const auto words = load_shared<uint4>(codes + output * (kStageInputs / 2) + strip * 16);
      const unsigned own = 0x40 + part() * 0x11;
      const unsigned first = NibbleCodes::four(magnitudes, permute(words.x, words.y, own));
      const unsigned second = NibbleCodes::four(magnitudes, permute(words.z, words.w, own));
      const __half2 by = scale(scales, output, step, strip);
      return {scaled_pair(first, 0, 1, by), scaled_pair(first, 2, 3, by),
              scaled_pair(second, 0, 1, by), scaled_pair(second, 2, 3, by)};
    };
    const uint4 a = row(outputs().upper);
    const uint4 b = row(outputs().lower);
    return {{{a.x, b.x, a.y, b.y}, {a.z, b.z, a.w, b.w}}};
  }
};

struct ByInput : Place {
  static constexpr bool kByInput = true;

  int first_output;

  /// Word n holds two outputs of input 8n + 2c, and then the same two of the next input.
  __device__ StripWeights scaled(const Words& bytes, unsigned scales, int strip) const {
    const Words all = ldmatrix_trans(scales + (strip * kStrip + lane()) * kScaleLineBytes);
    const int holder = (first_output / kStrip % kBoxScales + warp() / 2) * 4 + part();
    const auto block = [&](int n) -> HalfBlock {
      const auto left = bit_cast<__half2>(__shfl_sync(kAllLanes, all[n], holder));
      const auto right = bit_cast<__half2>(__shfl_sync(kAllLanes, all[n + 1], holder));
      return {scaled_pair(bytes[n], 0, 2, left), scaled_pair(bytes[n], 1, 3, left),
              scaled_pair(bytes[n + 1], 0, 2, right), scaled_pair(bytes[n + 1], 1, 3, right)};
    };
    return {block(0), block(2)};
  }
};

struct BytesByInput : ByInput {
  __device__ static OwnOutputs outputs() {
    const int upper = warp() * kBlockSide + line() * 2;
    return {upper, upper + 1};
  }

  __device__ StripWeights dequantise(unsigned codes, unsigned scales, int /*step*/,
                                     int strip) const {
    return scaled(ldmatrix_trans(codes + swizzled_offset<128>(strip * kStrip + lane(), warp())),
                  scales, strip);
  }
};

/// Two warps load the same 32 outputs, and each keeps every other pair.
struct NibblesByInput : ByInput {
  Magnitudes magnitudes;

  __device__ static OwnOutputs outputs() {
    const int upper = warp() / 2 * kStrip + line() * 4 + warp() % 2 * 2;
    return {upper, upper + 1};
  }

  __device__ StripWeights dequantise(unsigned codes, unsigned scales, int /*step*/,
                                     int strip) const {
    Words words = ldmatrix_trans(codes + swizzled_offset<64>(strip * kStrip + lane(), warp() / 2));
    for (unsigned& word : words.lane)
      word = NibbleCodes::four(magnitudes, permute(word, 0, 0x20 + warp() % 2 * 0x11));
    return scaled(words, scales, strip);
  }
};

// clang-format off
#define GODWIT_WGMMA_RS(rows, count, operands)                                              \
  if constexpr (kRows == rows)                                                                  \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #rows "k16.f32.f16.f16 {"                  \
                 GODWIT_NAMES_##count "}, " operands ", 1, 1, 1, 0;" : GODWIT_SUMS_##count(0)   \
                 : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "l"(rows_in))
// clang-format on

/// With A in registers, which must not change until the wgmma has completed.
template <int kRows>
__device__ inline void wgmma(float (&sums)[kRows / 2], const HalfBlock& weights,
                             std::uint64_t rows_in) {
  GODWIT_WGMMA_RS(16, 8, "{%8, %9, %10, %11}, %12");
  GODWIT_WGMMA_RS(32, 16, "{%16, %17, %18, %19}, %20");
  GODWIT_WGMMA_RS(64, 32, "{%32, %33, %34, %35}, %36");
  GODWIT_WGMMA_RS(128, 64, "{%64, %65, %66, %67}, %68");
  GODWIT_WGMMA_RS(256, 128, "{%128, %129, %130, %131}, %132");
}

}  // namespace godwit::cuda::hopper
