#pragma once

#include "backend/cpu/context.hpp"
#include "graph/device.hpp"

namespace godwit::cpu {

/// Its jobs are synchronous: submit() and finish() work on the calling thread and the pool.
std::shared_ptr<Executor> make_executor(std::shared_ptr<Context> context, const Program& program,
                                        Weights weights, const Capacity& capacity);

}  // namespace godwit::cpu
