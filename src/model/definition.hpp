#pragma once

#include <cstdint>
#include <vector>

#include "graph/program.hpp"
#include "model/checkpoint.hpp"

namespace godwit {

enum class Precision {
  Fp16,  ///< Matrices and the inputs of products are fp16; sums, norms and state are fp32.
  Fp32,  ///< Nothing is rounded.
};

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
  bool transposed = false;
};

/// All that follows from a checkpoint's names and shapes.
struct Definition {
  ModelInfo info;
  Program program;
  std::vector<WeightSource> sources;  ///< One for each of the program's weights.

  [[nodiscard]] std::int64_t parameters() const;
};

/// Detects the version and the sizes, and checks every tensor against them. Reads no tensor data.
Definition define_model(const Checkpoint& checkpoint, Precision precision);

}  // namespace godwit
