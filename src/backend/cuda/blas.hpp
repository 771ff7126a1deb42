#pragma once

#include <cstddef>
#include <memory>

#include "backend/cuda/kernels/kernels.hpp"

struct cublasLtContext;

namespace godwit::cuda {

/// cuBLASLt, opened at run time. Sums are fp32, and never TF32. Thread-safe.
class Blas {
 public:
  /// For the active GPU; null if the library is missing.
  static std::unique_ptr<Blas> open();

  explicit Blas(cublasLtContext* handle) : handle_(handle) {}
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  /// Leaves the activation to the caller. `by_input` says that the matrix has a row per input.
  void multiply(cudaStream_t stream, void* workspace, int rows, const MatMulArgs& matmul,
                bool by_input) const;

 private:
  cublasLtContext* handle_;
};

}  // namespace godwit::cuda
