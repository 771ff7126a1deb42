#pragma once

#include <memory>

#include "base/progress.hpp"
#include "graph/device.hpp"
#include "model/definition.hpp"
#include "model/initial_state.hpp"

namespace godwit {

struct LoadOptions {
  Precision precision = Precision::Fp16;
  /// What the model will be bound for. Loading is refused up front if that would not fit.
  Capacity capacity;
  int threads = 1;
  Progress progress;
  Quantisation quantisation;
};

/// The bytes of device memory that running a program takes, padding aside.
struct MemoryNeed {
  std::uint64_t weights = 0;
  std::uint64_t slots = 0;
  std::uint64_t buffers = 0;

  [[nodiscard]] std::uint64_t total() const { return weights + slots + buffers; }
};

MemoryNeed memory_need(const Program& program, const Capacity& capacity);

/// A model whose weights are on a device. Copies share them.
struct Model {
  Definition definition;
  std::shared_ptr<Device> device;
  Weights weights;
  State initial_state;  ///< What every sequence starts from; empty for the blank state.

  [[nodiscard]] std::shared_ptr<Executor> bind(const Capacity& capacity) const {
    return device->bind(definition.program, weights, capacity);
  }
};

/// Streams the weights to the device through a buffer of a few megabytes, checking their range.
Model load_model(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
                 const LoadOptions& options);

}  // namespace godwit
