#pragma once

#include <memory>

#include "base/progress.hpp"
#include "graph/device.hpp"
#include "model/definition.hpp"
#include "model/initial_state.hpp"

namespace godwit {

struct LoadOptions {
  Precision precision = Precision::Fp16;
  /// The batch and chunk sizes that the model will run with. Loading is refused up front if they
  /// would not fit.
  Capacity capacity;
  int threads = 1;
  Progress progress;
  Quantisation quantisation;
  std::vector<Hook> hooks;
  /// If set, this device takes the embedding tables and every layer but the last `device_layers`.
  std::shared_ptr<Device> host;
  int device_layers = kAllLayers;
  std::optional<Precision> state_precision;
};

/// A model whose weights are on a device. Copies share them.
struct LoadedModel {
  Definition definition;
  std::shared_ptr<Device> device;
  Weights weights;
  State initial_state;  ///< What every sequence starts from; empty for the blank state.
  /// If set, this holds the embedding tables and the first `host_layers` layers, not `device`.
  std::shared_ptr<Device> host;
  int host_layers = 0;
  /// A digest of every weight as the kernels use it, the same on any device. Empty if hooks change
  /// the formulas.
  std::string digest;

  /// The same for every copy.
  [[nodiscard]] const Weight* identity() const { return weights.front().get(); }
  [[nodiscard]] std::shared_ptr<Executor> bind(const Capacity& capacity) const;
};

/// Streams the weights to the device through a buffer of a few megabytes, checking their range.
LoadedModel load_model(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
                       const LoadOptions& options);

}  // namespace godwit
