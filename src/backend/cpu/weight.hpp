#pragma once

#include "backend/cpu/context.hpp"
#include "graph/device.hpp"

namespace godwit::cpu {

/// Vectors and tables are plain rows; matrices are the panels of kernels.hpp, padded with zeros.
class PackedWeight final : public Weight {
 public:
  PackedWeight(std::shared_ptr<Context> context, WeightSpec spec);

  void write(int first_row, std::span<const std::byte> rows) override;

  [[nodiscard]] const WeightSpec& spec() const { return spec_; }
  [[nodiscard]] const float* vector() const {
    return reinterpret_cast<const float*>(memory_.get());
  }
  /// Widens one row of a table.
  void read_row(int row, float* out) const;

  [[nodiscard]] int panel_count() const { return panel_count_; }
  [[nodiscard]] std::int64_t panel_bytes() const { return panel_bytes_; }
  [[nodiscard]] const std::byte* panel(int index) const {
    return memory_.get() + index * panel_bytes_;
  }

 private:
  void write_panel_rows(const std::byte* rows, int first_row, int count);
  void write_sparse_row(const std::byte* row, int index);

  std::shared_ptr<Context> context_;
  WeightSpec spec_;
  int panel_count_ = 1;
  std::int64_t panel_bytes_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace godwit::cpu
