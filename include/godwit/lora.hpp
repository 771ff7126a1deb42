#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "godwit/export.h"

namespace godwit {

/// How strongly a LoRA applies to each of a model's tensors. A pair of factors of rank r adds
/// alpha / r times its product; a vector becomes alpha * its own + (1 - alpha) * the model's.
struct GODWIT_API LoraBlend {
  struct Rule {
    /// An ECMAScript regular expression, searched for in a tensor's official name, such as
    /// "blocks.3.att.key.weight".
    std::string pattern;
    float alpha = 1;
  };

  /// The last rule that matches decides. A tensor that none matches is left alone.
  std::vector<Rule> rules;

  /// As ai00 and the trainers merge: vectors are replaced, and the large matrices take `alpha`,
  /// which is the `lora_alpha` of the training run.
  static LoraBlend preset(float alpha);

  // Each of these appends one rule.
  LoraBlend& add(std::string pattern, float alpha);
  LoraBlend& add_everything(float alpha);
  LoraBlend& add_matrices(float alpha);
  LoraBlend& add_layer(int layer, float alpha);
  LoraBlend& add_layer_matrices(int layer, float alpha);
};

/// A file in a trainer's layout or in web-rwkv's, to be merged into a model as it loads.
struct Lora {
  std::filesystem::path file;
  LoraBlend blend = LoraBlend::preset(1);
};

}  // namespace godwit
