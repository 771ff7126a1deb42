#pragma once

#include "backend/cuda/kernels/kernels.hpp"
#include "backend/cuda/paged_memory.hpp"
#include "graph/device.hpp"

namespace godwit::cuda {

/// Owns the zero-initialised memory of some padded Rows.
class Buffer {
 public:
  Buffer(const Context& context, int count, int width, Encoding encoding, bool on_demand = false);

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] int capacity() const { return capacity_; }
  [[nodiscard]] std::size_t held_bytes() const { return memory_.held_bytes(); }
  [[nodiscard]] int held_rows() const { return held_rows_; }
  /// For one that is made on demand: gives memory to the first rows, and takes it from the rest.
  void resize(int count);

 private:
  int capacity_;
  int held_rows_ = 0;
  Rows rows_;
  std::size_t pitch_;
  PagedMemory memory_;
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
