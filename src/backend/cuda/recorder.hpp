#pragma once

#include <vector>

#include "backend/cuda/slots.hpp"
#include "backend/cuda/weight.hpp"

namespace godwit::cuda {

/// One for each of a program's buffers.
using Buffers = std::vector<std::shared_ptr<const Buffer>>;

/// What a lowered program's operations act on.
struct Bindings {
  const Context& context;
  const Program& program;
  const Weights& weights;
  const Buffers& buffers;
  const Slots& slots;
  void* blas_workspace;
  int slot_count;
  std::span<std::byte> dequant_scratch;
};

/// Launches operations for a class of steps. A HostCall among them is left to the caller.
void record_forward(const Bindings& bindings, Queue queue, const StepInfo& info, StepView step,
                    std::span<const Operation> operations);

}  // namespace godwit::cuda
