#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>

#include "base/encoding.hpp"

// How a quantised matrix is stored. Every encoding has the same codes and scales as in its
// QuantLayout, moved to where the tensor cores' fragments need them.
//
// A tile is 16 outputs by 128 inputs, in two steps of 64 inputs. It has each step's codes and then
// the scales. Eight tiles of the same inputs lie together, and the next inputs' eight follow. A
// code's bits are split into planes of 8, 4, 2 and 1 bits, of which the widest has the lowest bits.
//
// A matrix with sparse inputs has panels instead. A panel is 128 outputs by 128 inputs, and the
// panels of the same inputs follow one another. It has a line of codes for each input, so that the
// lines of zeros can be skipped, and then the scales.

namespace godwit::cuda {

inline constexpr int kTileOutputs = 16;
inline constexpr int kTileInputs = 128;
inline constexpr int kTileSteps = 2;
inline constexpr int kStepInputs = kTileInputs / kTileSteps;
inline constexpr int kPanelTiles = 8;
inline constexpr int kPanelOutputs = kPanelTiles * kTileOutputs;

/// The magnitudes of a code book's levels, a byte each. Levels 0 to 7 are <= 0, the rest >= 0.
struct Magnitudes {
  unsigned words[4] = {};
};

/// A factor is stored as a byte with this added, and so is a level that is looked up in a book.
inline constexpr int kByteBias = 128;

struct TileFormat {
  std::uint8_t bits = 0;   ///< 0 if the matrix is not quantised.
  std::uint8_t zero = 0;   ///< What to subtract from a code, or from a looked-up level.
  std::uint8_t group = 0;  ///< The inputs that share a factor: 16 or 32, or 0 without factors.
  bool offsets = false;
  bool book = false;
  bool panels = false;
  /// Whether a scale is shared by 32 outputs of one input. Only a panel's may be.
  bool scales_by_input = false;
  std::int8_t tuned = 0;  ///< Its index for tuned_format(), or -1.
  Magnitudes levels;

  // The sections of scales, in bytes for each output. Without factors there is a scale for each
  // strip, and with them one for the whole tile.
  [[nodiscard]] __host__ __device__ constexpr int half_bytes() const {
    return group == 0 ? 2 * kTileInputs / kStrip : 2;
  }
  [[nodiscard]] __host__ __device__ constexpr int term_bytes() const {
    return group == 0 ? half_bytes() : half_bytes() + (group == kStrip ? 4 : 8);
  }
  [[nodiscard]] __host__ __device__ constexpr int code_bytes() const {
    return kTileInputs / 8 * bits;
  }

  /// A panel takes as much as kPanelTiles tiles.
  [[nodiscard]] __host__ __device__ constexpr int tile_bytes() const {
    return kTileOutputs * (code_bytes() + (offsets ? 2 : 1) * term_bytes());
  }
};

/// The size of a tile of 8 bits, which is the largest.
inline constexpr int kMostTileBytes = kTileOutputs * (kTileInputs + 2 * kTileInputs / kStrip);

/// The formats that have loops of their own in the kernels. The others share one, which is several
/// times slower. Those of tiles come first, and their first is fp16.
inline constexpr int kTunedTiles = 8;
inline constexpr int kTunedFormats = 18;

__host__ __device__ constexpr TileFormat tuned_format(int index) {
  constexpr TileFormat kFormats[kTunedFormats] = {
      {},
      {.bits = 4, .book = true},
      {.bits = 4, .group = 32, .offsets = true},
      {.bits = 8},
      {.bits = 6, .group = 16},
      {.bits = 6},
      {.bits = 5, .group = 32, .offsets = true},
      {.bits = 4},
      {.bits = 4, .book = true, .panels = true, .scales_by_input = true},
      {.bits = 4, .group = 32, .offsets = true, .panels = true},
      {.bits = 8, .panels = true, .scales_by_input = true},
      {.bits = 8, .panels = true},
      {.bits = 6, .group = 16, .panels = true},
      {.bits = 6, .panels = true, .scales_by_input = true},
      {.bits = 5, .group = 32, .offsets = true, .panels = true},
      {.bits = 4, .panels = true},
      {.bits = 4, .book = true, .panels = true},
      {.bits = 6, .panels = true}};
  return kFormats[index];
}

/// The bits of a code that the planes wider than this one hold.
__host__ __device__ constexpr int bits_before(int bits, int plane) { return bits & -2 * plane; }

/// Where a panel has a 16-byte piece of a line. The swizzle avoids bank conflicts in ldmatrix.
__host__ __device__ constexpr int piece_offset(int bits, unsigned line, int piece) {
  const unsigned span = bits & -bits;
  return static_cast<int>(line * bits + (piece ^ line % 8 * span / 8)) * 16;
}

/// Where an output comes among a panel's scales. Two quads that are 16 apart lie side by side,
/// since they share words of codes.
__host__ __device__ constexpr int scale_place(unsigned output) {
  return static_cast<int>(output / 32 * 32 + output % 16 / 4 * 8 + output / 16 % 2 * 4 +
                          output % 4);
}

}  // namespace godwit::cuda
