#pragma once

#include <cstdint>
#include <vector>

#include "godwit/options.hpp"
#include "graph/program.hpp"
#include "model/checkpoint.hpp"

namespace godwit {

struct ModelInfo {
  /// The inner sizes of RWKV-7's low-rank products.
  struct Ranks {
    int decay = 0;
    int rate = 0;
    int value = 0;
    int gate = 0;
  };

  int version = 7;
  int vocabulary = 0;
  int layers = 0;
  int width = 0;
  int head_size = 0;
  int hidden = 0;  ///< The feed-forward width.
  Ranks ranks;

  [[nodiscard]] int heads() const { return width / head_size; }
};

/// The tensor that fills a weight.
struct WeightSource {
  std::string tensor;
  /// Makes the weight's values of the tensor's, if they differ. Rows that are stored packed skip
  /// it.
  std::function<TensorView(const TensorView&)> prepare;
};

/// All that follows from a checkpoint's names and shapes.
struct Definition {
  ModelInfo info;
  Program program;
  std::vector<WeightSource> sources;  ///< One for each of the program's weights.

  [[nodiscard]] std::int64_t parameters() const;
};

struct DefineOptions {
  Precision precision = Precision::Fp16;
  Quantisation quantisation;
};

/// Detects the version and the sizes, and checks every tensor against them. Reads no tensor data.
Definition define_model(const Checkpoint& checkpoint, const DefineOptions& options = {});

}  // namespace godwit
