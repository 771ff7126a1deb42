#pragma once

#include <cstddef>

#include "graph/program.hpp"

// The memory layouts of matrices. All padding is zero.

namespace godwit::cpu {

/// A Matrix is stored as panels of this many outputs, and a panel as pieces of kPiece inputs.
inline constexpr int kPanel = 16;
inline constexpr int kPiece = 256;
inline constexpr int kCacheLine = 64;

/// A quad is four consecutive inputs. Codes are stored in bit planes, so that a shift and a mask
/// leave a quad's codes in the bytes of a word: byte j of a w-bit plane's word holds input j of 8 /
/// w quads, the first quad in the lowest bits.
inline constexpr int kQuad = 4;
inline constexpr int kQuads = kStrip / kQuad;
/// A Matrix's levels are stored as unsigned bytes with this bias.
inline constexpr int kLevelBias = 128;

/// One piece of a panel. Unquantised weights are [input][kPanel]. Quantised weights keep the
/// sections of a quantised row, each as [item][kPanel], with the codes last so that the piece is
/// read in order. A strip of codes is a plane of their lowest 2, 4 or 8 bits, then a plane of the
/// rest.
struct PieceLayout {
  PieceLayout(Encoding encoding, int inputs);

  int strips;
  std::ptrdiff_t bytes;
  // Byte offsets of the sections. The scales are at 0.
  std::ptrdiff_t offsets = 0;
  std::ptrdiff_t factors = 0;
  std::ptrdiff_t offset_factors = 0;
  std::ptrdiff_t codes = 0;
};

struct DenseMatrix {
  explicit DenseMatrix(const WeightSpec& spec);

  [[nodiscard]] std::ptrdiff_t bytes() const { return panels * panel_bytes; }
  [[nodiscard]] const PieceLayout& piece(int index) const {
    return index + 1 < pieces ? whole : last;
  }
  /// Stores the weights of one output, given as a row of the encoding.
  void write(int output, const std::byte* row) const;

  Encoding encoding;
  QuantLayout quant;
  CodeBook levels{};  ///< The level of each 4-bit code.
  int inputs;
  int panels;
  int pieces;
  PieceLayout whole;
  PieceLayout last;
  std::ptrdiff_t panel_bytes;
  std::byte* data = nullptr;
};

/// The sparse kernel keeps this many vectors of sums, a span of outputs, in registers.
inline constexpr int kSpanVectors = 8;

/// One row per input, so that an input's weights are contiguous. A quantised row holds signed 8-bit
/// levels or 4-bit codes, and then its scales. Within a span, each 32-bit word serves one SIMD
/// lane: what would be input v in a Matrix's bit plane is that lane of vector v.
struct SparseMatrix {
  SparseMatrix(const WeightSpec& spec, int vector_lanes);

  /// Includes padding, so that a vector load of the last scales stays in bounds.
  [[nodiscard]] std::ptrdiff_t bytes() const { return inputs * pitch + kCacheLine; }
  void write(int input, const std::byte* row) const;

  Encoding encoding;
  CodeBook levels{};  ///< The level of each 4-bit code.
  int inputs;
  int outputs;
  int lanes;
  int span;
  std::ptrdiff_t span_bytes;  ///< Without its scales.
  std::ptrdiff_t scales;      ///< Their byte offset in a row.
  std::ptrdiff_t pitch;
  std::byte* data = nullptr;
};

}  // namespace godwit::cpu
