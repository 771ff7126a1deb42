#pragma once

#include "backend/cuda/executor.hpp"

namespace godwit::cuda {

/// A CUDA graph of the forward pass, with the pinned memory that its step and tokens travel in.
std::unique_ptr<StepJob> make_job(std::shared_ptr<CudaExecutor> executor, const StepInfo& info);

}  // namespace godwit::cuda
