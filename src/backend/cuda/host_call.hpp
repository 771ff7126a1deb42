#pragma once

#include "backend/cuda/recorder.hpp"

namespace godwit::cuda {

/// Waits for the stream, and runs the call on copies of its buffers.
void run_host_call(const HostCall& call, const Program& program, const Buffers& buffers,
                   const Step& step, cudaStream_t stream);

}  // namespace godwit::cuda
