#pragma once

#include <limits>
#include <map>

namespace godwit {

enum class Precision {
  Fp16,  ///< Matrices and the inputs of matmuls are fp16. Accumulation, norms and state are fp32.
  Fp32,  ///< Nothing is rounded.
};

/// How a layer's large matrices are stored. Matrices that are quantised in the file stay as they
/// are.
enum class Scheme {
  None,
  Int8,  ///< 8.5 bits a weight.
  NF4,   ///< 4.5 bits a weight, on levels that suit normally distributed weights.
  SF4,   ///< 4.5 bits a weight, on levels that suit heavier tails.
  Int6,  ///< 6.5 bits a weight.
};

inline constexpr int kAllLayers = std::numeric_limits<int>::max();

struct Quantisation {
  /// How many of the first layers take each scheme. The later of Int8, Int6, NF4 and SF4 overrides
  /// the earlier.
  int int8 = 0;
  int nf4 = 0;
  int sf4 = 0;
  /// Overrides the counts for single layers.
  std::map<int, Scheme> layers;
  int int6 = 0;

  [[nodiscard]] Scheme of_layer(int layer) const {
    if (const auto found = layers.find(layer); found != layers.end()) return found->second;
    if (layer < sf4) return Scheme::SF4;
    if (layer < nf4) return Scheme::NF4;
    if (layer < int6) return Scheme::Int6;
    return layer < int8 ? Scheme::Int8 : Scheme::None;
  }
};

}  // namespace godwit
