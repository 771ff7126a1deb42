#pragma once

#include <vector>

#include "backend/cuda/kernels/hopper/hopper.hpp"

namespace godwit::cuda {

/// The matrices that a pass reads whole, end to end in the order of their use.
class Lookahead {
 public:
  void append(const Rows& matrix, int rows);

  /// Moves past these products. Gives what lies within `lead` bytes after them, less what it has
  /// given before.
  hopper::Foresight pass(std::span<const ProductArgs> products, std::int64_t lead);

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
