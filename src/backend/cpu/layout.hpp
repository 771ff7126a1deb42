#pragma once

#include <cstddef>

#include "base/code_bits.hpp"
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
/// A signed byte plus this is an unsigned one.
inline constexpr int kByteBias = 128;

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
  /// Kernels read a level plus this, an unsigned byte. That is the code, unless there is a book.
  int bias;
  CodeBook levels{};  ///< The same for each 4-bit code.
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

/// One row per input, so that an input's weights are contiguous. A quantised row holds bit planes
/// that run through all its spans. Each 32-bit word serves one SIMD lane: what would be input v in
/// a Matrix's plane is that lane of vector v. Codes of 8 bits are stored as signed levels.
///
/// If the blocks run along a row, its scales follow its planes. If they run across the inputs, as
/// in a GGUF, the other sections of the quantised rows come after all rows, as [item][output].
struct SparseMatrix {
  SparseMatrix(const WeightSpec& spec, int vector_lanes);

  static bool suits(const WeightSpec& spec) {
    return spec.use == WeightUse::SparseMatrix || spec.sparse_inputs;
  }

  /// Includes padding, so that a vector load of the last scales stays in bounds.
  [[nodiscard]] std::ptrdiff_t bytes() const;
  /// Stores the weights of one input, if the blocks run along a row.
  void write(int input, const std::byte* row) const;
  /// Otherwise, these store the weights of one output: some strips of codes, and the rest.
  void write_codes(int output, const std::byte* row, int first_strip, int end_strip) const;
  void write_coefficients(int output, const std::byte* row) const;
  /// Where all outputs' items lie that are at `offset` in a quantised row.
  [[nodiscard]] std::byte* coefficients(std::int64_t offset) const {
    return data + inputs * pitch + (offset - sections.scales) * width;
  }

  Encoding encoding;
  QuantLayout quant;
  CodeBook levels{};  ///< The level of each 4-bit code.
  bool across_inputs;
  int inputs;
  int outputs;
  QuantisedSections sections;  ///< Of the rows that are written.
  int lanes;
  int span;
  int width;                  ///< The outputs, padded to whole spans.
  std::ptrdiff_t span_bytes;  ///< Without its scales.
  // Byte offsets in a row.
  std::ptrdiff_t second_plane = 0;
  std::ptrdiff_t scales = 0;
  std::ptrdiff_t pitch = 0;
  std::byte* data = nullptr;
};

}  // namespace godwit::cpu
