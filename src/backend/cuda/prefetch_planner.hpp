#pragma once

#include <vector>

#include "backend/cuda/kernels/kernels.hpp"

namespace godwit::cuda {

/// Plans L2 prefetches. It lists the matrices that a forward pass reads in full, in order of use.
class PrefetchPlanner {
 public:
  void append(const Rows& matrix, int rows);

  /// Advances past these matmuls, and returns the next `distance` bytes of weights, except for
  /// those that it has already returned.
  PrefetchList pass(std::span<const MatMulArgs> matmuls, std::int64_t distance);

 private:
  struct Entry {
    const std::byte* start;
    std::int64_t first, end;
  };

  std::vector<Entry> entries_;
  std::size_t next_ = 0;
  std::int64_t given_ = 0;
};

}  // namespace godwit::cuda
