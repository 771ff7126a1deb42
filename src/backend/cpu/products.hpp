#pragma once

#include <span>
#include <vector>

#include "backend/cpu/weight.hpp"

namespace godwit::cpu {

/// A Product with its operands looked up.
struct BoundProduct {
  Rows in;
  int rows = 0;
  const PackedWeight* matrix = nullptr;
  Rows out;
  Activation activation = Activation::None;
  bool accumulate = false;
};

/// Cuts products into tasks for the thread pool.
class Multiplier {
 public:
  explicit Multiplier(Context& context) : context_(context), scratch_(context.pool.size()) {}

  /// The products must not depend on one another.
  void run(std::span<const BoundProduct> products);

 private:
  void add_dense_tasks(const BoundProduct& product);
  void run_sparse(const BoundProduct& product);

  Context& context_;
  std::vector<std::vector<float>> scratch_;  ///< One for each thread.
  std::vector<DenseBlock> blocks_;
  std::vector<Active> active_;
  std::vector<int> active_counts_;
};

}  // namespace godwit::cpu
