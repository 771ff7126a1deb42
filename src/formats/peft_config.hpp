#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/byte_source.hpp"

namespace godwit {

/// What the `adapter_config.json` of Hugging Face's PEFT says about merging its adapter.
struct PeftConfig {
  std::string name;         ///< The file's, for error messages.
  std::optional<int> rank;  ///< Set if every matrix has the same.
  std::optional<float> alpha;
  /// The first pattern that matches the end of a module's name overrides `alpha`.
  std::vector<std::pair<std::string, float>> alpha_patterns;
  bool rank_stabilised = false;  ///< The scale is alpha / sqrt(rank), not alpha / rank.
  bool pissa = false;            ///< The initial factors were taken out of the model's matrices.
  bool miss_mini = false;        ///< A MiSS block repeats along the outputs too.
};

/// Throws Unsupported, naming the option, for one that changes the merge and is not listed above.
PeftConfig read_peft_config(const ByteSource& file);

}  // namespace godwit
