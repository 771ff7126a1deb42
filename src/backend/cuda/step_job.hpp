#pragma once

#include "backend/cuda/executor.hpp"

namespace godwit::cuda {

/// A CUDA graph of the forward pass, with pinned memory for its step and its results.
std::unique_ptr<StepJob> make_step_job(std::shared_ptr<CudaExecutor> executor,
                                       const StepInfo& info);

}  // namespace godwit::cuda
