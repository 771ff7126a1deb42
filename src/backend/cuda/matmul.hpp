#pragma once

#include <span>

#include "backend/cuda/prefetch_planner.hpp"
#include "backend/cuda/resources.hpp"

namespace godwit::cuda {

/// What the matmuls of one operation share.
struct MatMulEnv {
  const Context& context;
  Queue queue;
  Workspace workspace;
  int rows;                       ///< The most in any step of the class.
  const std::int32_t* live_rows;  ///< This step's row count, in device memory.
  int width;                      ///< The model's width.
  PrefetchPlanner& prefetcher;
};

/// Whether a sparse matmul of this size takes a gathering GEMV, which skips zero inputs.
bool is_gathered(int rows, int inputs, int outputs);

/// Launches independent unquantised matmuls, each on the GEMV or GEMM that suits it. `by_input`
/// says that the matrices have a row per input, and that most inputs are zero.
void unquantised_matmuls(const MatMulEnv& env, std::span<const MatMulArgs> matmuls, bool by_input);

}  // namespace godwit::cuda
