#pragma once

#include "backend/cuda/kernels/tiles.cuh"

// Reads quantised rows in the host's layout.

namespace godwit::cuda {

/// Values are read in runs of this many, which take whole bytes and lie within one group.
constexpr int kRun = 8;

class QuantisedRow {
 public:
  __device__ QuantisedRow(const RowFormat& format, const void* first_row, int row)
      : format_(format),
        bytes_(static_cast<const std::byte*>(first_row) + std::int64_t{row} * format.pitch) {}

  [[nodiscard]] __device__ unsigned code(int column) const {
    const int bit = column * format_.bits;
    const unsigned pair =
        item<std::uint8_t>(bytes_, bit / 8) | item<std::uint8_t>(bytes_, bit / 8 + 1) << 8;
    return pair >> bit % 8 & ((1U << format_.bits) - 1);
  }

  /// A block's scale or offset. Rows may start at odd addresses.
  [[nodiscard]] __device__ __half half(bool offset, int column) const {
    const std::byte* own =
        bytes_ + (offset ? format_.offsets : format_.scales) + column / format_.block * 2;
    return __ushort_as_half(item<std::uint8_t>(own, 0) | item<std::uint8_t>(own, 1) << 8);
  }

  [[nodiscard]] __device__ int factor(bool offset, int column) const {
    if (format_.group == 0) return 1;
    return item<std::int8_t>(bytes_ + (offset ? format_.offset_factors : format_.factors),
                             column / format_.group);
  }

  [[nodiscard]] __device__ Floats<kRun> values(int first) const {
    const auto term = [&](bool offset) {
      return __half2float(half(offset, first)) * static_cast<float>(factor(offset, first));
    };
    const float scale = term(false);
    const float offset = format_.offsets > 0 ? term(true) : 0;
    Floats<kRun> run;
    for (int i = 0; i < kRun; ++i) {
      const unsigned own = code(first + i);
      const int level = (format_.book ? look_up(format_.levels, own) & 0xFF : own) - format_.zero;
      run[i] = fmaf(scale, static_cast<float>(level), offset);
    }
    return run;
  }

 private:
  const RowFormat& format_;
  const std::byte* bytes_;
};

}  // namespace godwit::cuda
