#pragma once

#include "backend/cuda/resources.hpp"
#include "graph/device.hpp"

namespace godwit::cuda {

/// Owns the zero-initialised memory of some padded Rows.
class Buffer {
 public:
  Buffer(const Context& context, int count, int width, Encoding encoding);

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] int capacity() const { return capacity_; }

 private:
  int capacity_;
  Rows rows_;
  DeviceMemory memory_;
};

/// Stores a quantised matrix in tiles, and anything else in padded rows, which the kernels and
/// cuBLASLt share.
class DeviceWeight final : public Weight {
 public:
  static std::size_t bytes_of(const WeightSpec& spec);

  DeviceWeight(std::shared_ptr<const Context> context, const WeightSpec& spec);

  void write(int first_row, std::span<const std::byte> rows) override;
  [[nodiscard]] const Matrix& matrix() const { return matrix_; }
  [[nodiscard]] Table table() const;

 private:
  std::shared_ptr<const Context> context_;
  WeightSpec spec_;
  DeviceMemory memory_;
  Matrix matrix_;
};

}  // namespace godwit::cuda
