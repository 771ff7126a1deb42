#pragma once

#include "backend/webgpu/executor.hpp"

namespace godwit::webgpu {

std::unique_ptr<StepJob> make_step_job(std::shared_ptr<WebGpuExecutor> executor,
                                       const StepInfo& info);

}  // namespace godwit::webgpu
