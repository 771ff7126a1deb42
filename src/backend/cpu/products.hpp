#pragma once

#include <span>
#include <vector>

#include "backend/cpu/weight.hpp"

namespace godwit::cpu {

/// A MatMul with its operands looked up.
struct BoundProduct {
  Rows in;
  int rows = 0;
  bool narrow = false;  ///< Whether the input may be rounded as far as fp16 would be.
  const PackedWeight* matrix = nullptr;
  Output out;
};

/// Cuts products into tasks for the thread pool.
class Multiplier {
 public:
  explicit Multiplier(Context& context);

  /// The products must not depend on one another.
  void run(std::span<const BoundProduct> products);

 private:
  /// A dense product, with its kernel and the place of its staged input.
  struct Dense {
    const BoundProduct* product;
    const DenseKernel* kernel;
    std::ptrdiff_t offset;
    bool stages;  ///< Otherwise an earlier product has the same input.
  };
  struct Task {
    const DenseKernel* kernel;
    DenseBlock block;
  };

  void add_dense(const BoundProduct& product);
  [[nodiscard]] Staged staged(const Dense& dense, int row) const;
  void stage();
  void plan();
  void run_sparse(const BoundProduct& product);
  void list_inputs(const BoundProduct& product, int segments);
  void add_segments(const BoundProduct& product, int segments);
  [[nodiscard]] Workspace& workspace(int thread) const;

  Context& context_;
  std::shared_ptr<std::byte> workspaces_;  ///< One for each thread.
  std::vector<Dense> dense_;
  std::shared_ptr<std::byte> staging_;
  std::ptrdiff_t staging_size_ = 0;
  std::ptrdiff_t staging_used_ = 0;
  std::vector<Task> tasks_;
  std::vector<Active> active_;
  std::vector<ActiveList> lists_;  ///< [segment][row]
  Buffer partial_;                 ///< The sums of each of those.
};

}  // namespace godwit::cpu
