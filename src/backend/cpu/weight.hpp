#pragma once

#include <optional>

#include "backend/cpu/context.hpp"
#include "graph/device.hpp"

namespace godwit::cpu {

/// Vectors and tables are plain rows; matrices are as layout.hpp says.
class CpuWeight final : public Weight {
 public:
  CpuWeight(std::shared_ptr<Context> context, WeightSpec spec);

  static std::int64_t footprint(const WeightSpec& spec, const Kernels& kernels);

  void write(int first_row, std::span<const std::byte> rows) override;

  [[nodiscard]] const float* vector() const {
    return reinterpret_cast<const float*>(memory_.get());
  }
  /// Decodes one row of a table to floats.
  void read_row(int row, float* out) const;
  [[nodiscard]] const std::optional<DenseMatrix>& dense() const { return dense_; }
  [[nodiscard]] const std::optional<SparseMatrix>& sparse() const { return sparse_; }

 private:
  std::shared_ptr<Context> context_;
  WeightSpec spec_;
  std::shared_ptr<std::byte> memory_;
  std::optional<DenseMatrix> dense_;
  std::optional<SparseMatrix> sparse_;
};

}  // namespace godwit::cpu
