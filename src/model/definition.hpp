#pragma once

#include <cstdint>
#include <vector>

#include "godwit/options.hpp"
#include "graph/program.hpp"
#include "model/checkpoint.hpp"

namespace godwit {

struct ModelInfo {
  /// The inner sizes of the low-rank products; 0 for those that the version lacks.
  struct Ranks {
    int decay = 0;
    int rate = 0;
    int value = 0;
    int gate = 0;
    int shift = 0;  ///< Of RWKV-6's token shift.
  };

  int version = 7;
  int vocabulary = 0;
  int layers = 0;
  int width = 0;
  int head_size = 0;  ///< 0 in RWKV-4.
  int hidden = 0;     ///< The feed-forward width.
  Ranks ranks;

  [[nodiscard]] int heads() const { return head_size > 0 ? width / head_size : 0; }
};

/// The tensor that fills a weight.
struct WeightSource {
  std::string tensor;  ///< Empty for a constant of a hook, which `prepare` gives.
  /// Makes the weight's values of the tensor's, if they differ. Rows that are stored packed skip
  /// it.
  std::function<TensorView(const TensorView&)> prepare;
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

  [[nodiscard]] std::int64_t parameters() const;
};

struct DefineOptions {
  Precision precision = Precision::Fp16;
  Quantisation quantisation;
  std::vector<Hook> hooks;
};

/// Detects the version and the sizes, and checks every tensor against them. Reads no tensor data.
Definition define_model(const Checkpoint& checkpoint, const DefineOptions& options = {});

}  // namespace godwit
