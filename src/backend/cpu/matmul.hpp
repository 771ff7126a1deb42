#pragma once

#include <span>
#include <vector>

#include "backend/cpu/weight.hpp"

namespace godwit::cpu {

/// A MatMul with its operands resolved to memory.
struct BoundMatMul {
  Rows in;
  int rows = 0;
  bool narrow = false;  ///< The input may be rounded to the precision of fp16.
  const CpuWeight* matrix = nullptr;
  Epilogue out;
};

/// Runs GEMVs and GEMMs as tasks on the thread pool.
class MatMulRunner {
 public:
  explicit MatMulRunner(Context& context);

  /// The matmuls must not depend on one another.
  void run(std::span<const BoundMatMul> matmuls);

 private:
  /// A dense matmul, with its kernel and the offset of its staged input.
  struct Dense {
    const BoundMatMul* matmul;
    const DenseKernel* kernel;
    std::ptrdiff_t offset;
    bool stages;  ///< False if an earlier matmul stages the same input.
  };
  struct Task {
    const DenseKernel* kernel;
    DenseBlock block;
  };

  void add_dense(const BoundMatMul& matmul);
  [[nodiscard]] Staged staged(const Dense& dense, int row) const;
  void stage();
  void plan();
  void run_sparse(const BoundMatMul& matmul);
  void list_inputs(const BoundMatMul& matmul, int segments);
  void add_segments(const BoundMatMul& matmul, int segments);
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
  Buffer partial_;                 ///< Partial sums, indexed like lists_.
};

}  // namespace godwit::cpu
