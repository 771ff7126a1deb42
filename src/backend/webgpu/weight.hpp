#pragma once

#include "backend/webgpu/kernel_call.hpp"
#include "graph/device.hpp"

namespace godwit::webgpu {

/// The bytes from one row of a weight to the next.
std::uint64_t pitch_of(Encoding encoding, int columns);

/// A part of a weight that fits one binding: a range of a matmul's outputs, or of a table's tokens.
struct Piece {
  Rows stored;
  int first_row = 0;
  int rows = 0;
  int first_column = 0;
  int columns = 0;
};

/// Stores rows in their own encoding, padded with zeros.
class DeviceWeight final : public Weight {
 public:
  DeviceWeight(std::shared_ptr<Context> context, WeightSpec spec);

  void write(int first_row, std::span<const std::byte> rows) override;

  [[nodiscard]] const WeightSpec& spec() const { return spec_; }
  [[nodiscard]] std::span<const Piece> pieces() const { return pieces_; }
  [[nodiscard]] Rows vector() const { return {pieces_[0].stored.buffer, pieces_[0].stored.offset}; }

 private:
  void copy_row(const Piece& piece, const std::byte* from, std::byte* to) const;

  std::shared_ptr<Context> context_;
  WeightSpec spec_;
  std::vector<Piece> pieces_;
};

/// As Matrix in shaders/matrix.wgsl.
struct MatrixLayout {
  MatrixLayout() = default;
  MatrixLayout(Encoding encoding, const Piece& piece);

  std::uint32_t start = 0, pitch = 0, rows = 0, chunks = 0;
  std::uint32_t scales = 0, offsets = 0, factors = 0, offset_factors = 0;
};

/// Gives a call what shaders/matrix.wgsl needs to read this encoding from these buffers.
void bind_weights(KernelCall& call, Encoding encoding, std::span<const Range> buffers);
/// The same for one piece, which becomes `p.matrix`.
void bind_piece(KernelCall& call, Encoding encoding, const Piece& piece);

}  // namespace godwit::webgpu
