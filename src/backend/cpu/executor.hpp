#pragma once

#include "backend/cpu/context.hpp"
#include "graph/device.hpp"

namespace godwit::cpu {

/// Its jobs do their work in submit() and finish(), on the caller's thread and the pool's.
std::shared_ptr<Executor> make_executor(std::shared_ptr<Context> context, const Program& program,
                                        Weights weights, const Capacity& capacity);

}  // namespace godwit::cpu
