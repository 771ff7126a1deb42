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

/// Stores padded rows in their own encoding, so the kernels and cuBLASLt share one copy.
class DeviceWeight final : public Weight {
 public:
  DeviceWeight(std::shared_ptr<const Context> context, const WeightSpec& spec);

  void write(int first_row, std::span<const std::byte> rows) override;
  [[nodiscard]] const Matrix& matrix() const { return matrix_; }

 private:
  std::shared_ptr<const Context> context_;
  std::size_t row_size_;
  std::size_t pitch_;
  DeviceMemory memory_;
  Matrix matrix_;
};

}  // namespace godwit::cuda
