#pragma once

#include <string>

#include "reference/random_model.hpp"

namespace godwit::test {

/// The same function, with channels scaled by powers of two wherever that is possible.
inline reference::Tensors with_outliers(reference::Tensors tensors) {
  const auto scale = [&](const std::string& name, int axis, std::size_t channel, double factor) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) return;
    auto& [shape, values] = found->second;
    const std::size_t columns = shape.back();
    for (std::size_t i = 0; i < values.size(); ++i) {
      if ((axis == 0 ? i / columns : i % columns) == channel) values[i] *= factor;
    }
  };
  const auto scale_norm = [&](const std::string& name, std::size_t channel, double factor) {
    for (const char* part : {".weight", ".bias"}) scale(name + part, 1, channel, factor);
  };
  for (const auto& [channel, factor] : {std::pair<std::size_t, double>(2, 16), {5, 1.0 / 16}}) {
    scale_norm("ln_out", channel, factor);
    scale("head.weight", 1, channel, 1 / factor);
    for (int layer = 0;; ++layer) {
      const std::string block = "blocks." + std::to_string(layer) + ".";
      if (!tensors.contains(block + "ln1.weight")) break;
      scale_norm(block + "ln1", channel, factor);
      scale_norm(block + "ln2", channel, factor);
      for (const char* name :
           {"att.receptance", "att.key", "att.value", "att.gate", "ffn.key", "ffn.receptance"}) {
        scale(block + name + ".weight", 1, channel, 1 / factor);
      }
      for (const char* name : {"w1", "a1", "v1", "g1", "time_maa_w1", "time_decay_w1"})
        scale(block + "att." + name, 0, channel, 1 / factor);
      scale(block + "ffn.key.weight", 0, channel, factor > 1 ? 4 : 0.25);
      scale(block + "ffn.value.weight", 1, channel, 1 / factor);
      if (!tensors.contains(block + "att.ln_x.weight")) continue;
      tensors.contains(block + "att.g2") ? scale(block + "att.g2", 1, channel, factor)
                                         : scale_norm(block + "att.ln_x", channel, factor);
      scale(block + "att.output.weight", 1, channel, 1 / factor);
      for (const char* stem : {"att.a", "att.v"}) {
        scale(block + stem + "1", 1, channel, factor);
        scale(block + stem + "2", 0, channel, 1 / factor);
      }
    }
  }
  return tensors;
}

}  // namespace godwit::test
