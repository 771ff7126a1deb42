#pragma once

#include "backend/webgpu/kernel_call.hpp"
#include "graph/device.hpp"

namespace godwit::webgpu {

/// How a weight is stored. Rows keep their encoding, and are padded with zeros.
enum class Arrangement {
  Plain,
  /// For a quantised Matrix. Four rows make a tile, in which their words of codes, their fp16
  /// numbers and their factors alternate, so that one load serves four outputs.
  Tiled,
  /// For a Matrix with sparse inputs. A row holds the codes of one input, and the other sections of
  /// the quantised rows come after all rows, as [item][output].
  Transposed,
};

Arrangement arrangement_of(const WeightSpec& spec);
/// Whether it is stored with a row for each input.
inline bool is_by_input(const WeightSpec& spec) {
  return spec.use == WeightUse::SparseMatrix || spec.sparse_inputs;
}
std::uint64_t footprint_of(const WeightSpec& spec);

/// A part of a weight that fits one binding: a range of a matmul's outputs, or of a table's tokens.
struct Piece {
  Rows stored;
  int first_row = 0;
  int rows = 0;
  int first_column = 0;
  int columns = 0;
};

class DeviceWeight final : public Weight {
 public:
  DeviceWeight(std::shared_ptr<Context> context, WeightSpec spec);

  void write(int first_row, std::span<const std::byte> rows) override;

  [[nodiscard]] const WeightSpec& spec() const { return spec_; }
  [[nodiscard]] std::span<const Piece> pieces() const { return pieces_; }
  [[nodiscard]] Rows vector() const { return {pieces_[0].stored.buffer, pieces_[0].stored.offset}; }

 private:
  void write_transposed(int first_row, std::span<const std::byte> rows);

  std::shared_ptr<Context> context_;
  WeightSpec spec_;
  std::vector<Piece> pieces_;
  std::vector<std::byte> transposed_;  ///< The piece that is being written.
};

/// As Matrix in shaders/matrix.wgsl.
struct MatrixLayout {
  MatrixLayout() = default;
  MatrixLayout(const WeightSpec& spec, const Piece& piece);

  std::uint32_t start = 0, pitch = 0, rows = 0, chunks = 0;
  std::uint32_t scales = 0, offsets = 0, factors = 0, offset_factors = 0;
};

/// A buffer of weights, with the spec of any one that a kernel reads from it.
struct WeightBuffer {
  Range range;
  const WeightSpec* spec = nullptr;
};

/// Gives a call what shaders/matrix.wgsl or tiles.wgsl needs to read these buffers. They may have
/// only one code book among them.
void bind_weights(KernelCall& call, std::span<const WeightBuffer> buffers);
/// The same for one piece, which becomes `p.matrix`.
void bind_piece(KernelCall& call, const WeightSpec& spec, const Piece& piece);

}  // namespace godwit::webgpu
