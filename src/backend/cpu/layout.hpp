#pragma once

#include <cstddef>

#include "graph/program.hpp"

// How matrices lie in memory. Whatever pads them is zero.

namespace godwit::cpu {

/// A Matrix is stored as panels of this many outputs, and a panel as pieces of kPiece inputs.
inline constexpr int kPanel = 16;
inline constexpr int kPiece = 256;
inline constexpr int kCacheLine = 64;

/// Codes are stored so that a shift and a mask leave those of four inputs, a quad, in a word's
/// bytes. Byte j of a plane of w bits holds input j of 8 / w quads, the first lowest.
inline constexpr int kQuad = 4;
inline constexpr int kQuads = kStrip / kQuad;
/// A Matrix's levels are unsigned bytes: this much more than their value.
inline constexpr int kLevelBias = 128;

/// One piece of a panel. Plain weights are [input][kPanel]. Packed ones have the sections of a
/// packed row, each [item][kPanel], with the codes last so that the piece is read in order. A strip
/// of codes is a plane of their lowest 2, 4 or 8 bits, then a plane of the rest.
struct PieceLayout {
  PieceLayout(Encoding encoding, int inputs);

  int strips;
  std::ptrdiff_t bytes;
  // Where the sections start. The scales are first.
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
  QuantLayout packing;
  CodeBook levels{};  ///< Of 4-bit codes.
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

/// One row for each input, so that an input's weights are one run of memory. A packed row has
/// signed levels or codes and then its scales. Within a span, a word holds those of one lane: its
/// "input" v, as a Matrix would store it, is that lane of vector v.
struct SparseMatrix {
  SparseMatrix(const WeightSpec& spec, int vector_lanes);

  /// With room for a vector of scales to be loaded at the very end.
  [[nodiscard]] std::ptrdiff_t bytes() const { return inputs * pitch + kCacheLine; }
  void write(int input, const std::byte* row) const;

  Encoding encoding;
  CodeBook levels{};  ///< Of 4-bit codes.
  int inputs;
  int outputs;
  int lanes;
  int span;
  std::ptrdiff_t span_bytes;  ///< Without its scales.
  std::ptrdiff_t scales;      ///< Where they start in a row.
  std::ptrdiff_t pitch;
  std::byte* data = nullptr;
};

}  // namespace godwit::cpu
