#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "godwit/export.h"

namespace godwit {

/// How strongly a LoRA applies to each of a model's tensors. A pair of factors of rank r adds alpha
/// / r times their product. A vector becomes alpha * the adapter's + (1 - alpha) * the model's.
struct GODWIT_API LoraBlend {
  struct Rule {
    /// An ECMAScript regular expression, searched for in a tensor's official name, such as
    /// "blocks.3.att.key.weight".
    std::string pattern;
    /// If unset, the adapter's training alpha is used, and a file that does not record it is
    /// refused. For a vector, unset means 1.
    std::optional<float> alpha = 1;
  };

  /// The last rule that matches decides. A tensor that no rule matches is left alone.
  std::vector<Rule> rules;

  /// As ai00 and the trainers merge: vectors are replaced, and the large matrices take `alpha`,
  /// which is the `lora_alpha` of the training run.
  static LoraBlend preset(std::optional<float> alpha = std::nullopt);

  // Each of these appends one rule.
  LoraBlend& add(std::string pattern, float alpha);
  LoraBlend& add_everything(float alpha);
  LoraBlend& add_matrices(float alpha);
  LoraBlend& add_layer(int layer, float alpha);
  LoraBlend& add_layer_matrices(int layer, float alpha);
};

/// An adapter to merge into a model as it loads: a LoRA, PiSSA or MiSS file, or a PEFT folder.
struct Lora {
  std::filesystem::path file;
  LoraBlend blend = LoraBlend::preset();
};

}  // namespace godwit
