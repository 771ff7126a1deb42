#pragma once

#include <vector>

#include "backend/cuda/input_parts.hpp"
#include "backend/cuda/slots.hpp"
#include "backend/cuda/weight.hpp"

namespace godwit::cuda {

/// One for each of a program's buffers.
using Buffers = std::vector<std::shared_ptr<Buffer>>;

/// What a lowered program's operations act on.
struct Bindings {
  const Context& context;
  const Program& program;
  const Weights& weights;
  const Buffers& buffers;
  const InputParts& input_parts;
  const Slots& slots;
  Workspace workspace;
  int slot_count;
  std::span<std::byte> dequant_scratch;

  [[nodiscard]] const DeviceWeight& weight(WeightId id) const {
    return static_cast<const DeviceWeight&>(*weights[id.index]);
  }
  [[nodiscard]] Matrix matrix(WeightId id) const { return id ? weight(id).matrix() : Matrix{}; }
  [[nodiscard]] const float* vector(WeightId id) const {
    return static_cast<const float*>(matrix(id).rows.data);
  }
  [[nodiscard]] NormVectors vectors(const Norm& norm) const {
    return {vector(norm.weight), vector(norm.bias), norm.epsilon};
  }
  [[nodiscard]] GateVectors gate_vectors(const Wkv7& op) const {
    return {vector(op.decay.bias),    vector(op.rate.bias), vector(op.value_mix.bias),
            vector(op.removal_scale), vector(op.key_rate),  vector(op.bonus)};
  }
};

/// Launches operations for a class of steps. A HostCall among them is left to the caller.
void record_forward(const Bindings& bindings, Queue queue, const StepInfo& info, StepView step,
                    std::span<const Operation> operations);

}  // namespace godwit::cuda
