#pragma once

#include <set>

#include "godwit/lora.hpp"
#include "model/checkpoint.hpp"
#include "model/lora_file.hpp"

namespace godwit {

/// What a LoRA does to a model.
struct LoraReport {
  std::string_view method;   ///< As in "LoRA" or "MiSS".
  std::string alpha_source;  ///< Empty unless the adapter's own alpha was taken.
  int pairs = 0;             ///< Matrices that get the product of two factors.
  std::set<float> factors;   ///< The values of alpha / rank among those.
  int whole = 0;             ///< Tensors that the file holds in full.
  /// Matrices that were quantised in the model's file, and were dequantised for the merge.
  int dequantised = 0;
  std::vector<std::string> ignored;  ///< Tensors that web-rwkv's rules never touch.
};

/// Checks the whole file against the model, and returns a checkpoint that merges each tensor when
/// it is opened. docs/adapters.md gives the rules of each layout. Refuses a file that is for
/// another model, holds NaN or infinity, has nothing that the blend selects, or whose alpha neither
/// it nor the blend gives.
Checkpoint apply_lora(const Checkpoint& model, const LoraFiles& lora, const LoraBlend& blend,
                      int threads = 1, LoraReport* report = nullptr);

}  // namespace godwit
