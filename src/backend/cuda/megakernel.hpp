#pragma once

#include <optional>

#include "backend/cuda/kernels/megakernel.hpp"
#include "backend/cuda/recorder.hpp"

namespace godwit::cuda {

/// Runs all of a program's layers in one launch, for steps that decode a single token.
class Megakernel {
 public:
  /// Nothing unless the layers are RWKV-7's, with fp16 weights, the int16 state, and no hook in or
  /// after them.
  static std::optional<Megakernel> plan(const Bindings& bindings, std::span<const Operation> all);

  /// The operations that launch() stands for.
  [[nodiscard]] std::span<const Operation> operations() const { return operations_; }
  void launch(cudaStream_t stream, StepView step) const { mega::decode(stream, step, args_); }

 private:
  Megakernel() = default;

  std::span<const Operation> operations_;
  mega::Args args_;
  DeviceMemory layers_, mailboxes_;
};

}  // namespace godwit::cuda
