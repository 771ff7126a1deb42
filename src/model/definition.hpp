#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "godwit/model_info.hpp"
#include "godwit/options.hpp"
#include "graph/program.hpp"
#include "model/equalisation.hpp"

namespace godwit {

/// The tensor that fills a weight.
struct WeightSource {
  std::string tensor;  ///< Empty for a constant, which `prepare` gives.
  /// Computes the weight's values from the tensor's, if they differ. Not applied to rows that are
  /// stored quantised.
  std::function<TensorView(const TensorView&)> prepare;
  MatrixScaling scaling;  ///< Applied after `prepare`, and like it, not to stored quantised rows.
};

/// Where a layer starts in each of a program's lists.
struct LayerStart {
  std::size_t operation = 0;
  std::size_t weight = 0;
  std::size_t state = 0;
};

/// All that follows from a checkpoint's names and shapes.
struct Definition {
  ModelInfo info;
  Program program;
  std::vector<WeightSource> sources;  ///< One for each of the program's weights.
  std::vector<LayerStart> layers;     ///< One for each layer, and one for the output.
  std::vector<BufferId> carried;      ///< The buffers whose values pass from layer to layer.
  std::vector<ChannelSet> equalised;  ///< The channels that the program computes scaled.

  [[nodiscard]] std::int64_t parameters() const;
  /// Adds a vector of `size` times `value`, scaled.
  WeightId constant(std::string name, int size, float value, Scaling scaling = {});
  /// Lets a Pass tap any layer.
  void add_taps(bool crosses_devices);
};

struct DefineOptions {
  Precision precision = Precision::Fp16;
  Quantisation quantisation;
  std::vector<Hook> hooks;
  /// For the heads' state matrices; the rest of the state is small. Unset leaves the choice to the
  /// back end, unless `precision` is Fp32.
  std::optional<Precision> state_precision;
};

/// As in "RWKV-7a" or "EmbeddingRWKV".
std::string architecture_of(const ModelInfo& info);

/// Detects the version and the sizes, and checks every tensor against them. Reads no tensor data.
Definition define_model(const Checkpoint& checkpoint, const DefineOptions& options = {});

}  // namespace godwit
