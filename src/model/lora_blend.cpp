#include "model/lora_blend.hpp"

#include <cmath>
#include <regex>

#include "base/error.hpp"
#include "base/quote.hpp"

namespace godwit {
namespace {

constexpr const char* kLargeMatrix = R"((att|ffn)\.(key|value|receptance|gate|output)\.weight$)";

std::string layer_prefix(int layer) { return fmt::format(R"(^blocks\.{}\.)", layer); }

}  // namespace

LoraBlend LoraBlend::preset(std::optional<float> alpha) {
  if (!alpha) return {{{"", std::nullopt}}};
  return LoraBlend().add_everything(1).add_matrices(*alpha);
}

LoraBlend& LoraBlend::add(std::string pattern, float alpha) {
  rules.push_back({std::move(pattern), alpha});
  return *this;
}

LoraBlend& LoraBlend::add_everything(float alpha) { return add("", alpha); }

LoraBlend& LoraBlend::add_matrices(float alpha) {
  return add(fmt::format(R"(^(emb|head)\.weight$|{})", kLargeMatrix), alpha);
}

LoraBlend& LoraBlend::add_layer(int layer, float alpha) { return add(layer_prefix(layer), alpha); }

LoraBlend& LoraBlend::add_layer_matrices(int layer, float alpha) {
  return add(layer_prefix(layer) + kLargeMatrix, alpha);
}

RuleOf compile_blend(const LoraBlend& blend) {
  std::vector<std::pair<std::regex, LoraBlend::Rule>> rules;
  for (const LoraBlend::Rule& rule : blend.rules) {
    if (rule.alpha && !std::isfinite(*rule.alpha)) {
      fail(ErrorCode::InvalidArgument, "a LoRA's alpha must be finite, but is {}", *rule.alpha);
    }
    try {
      rules.emplace_back(std::regex(rule.pattern), rule);
    } catch (const std::regex_error& error) {
      fail(ErrorCode::InvalidArgument, "the LoRA pattern {} is no regular expression: {}",
           quote(rule.pattern), error.what());
    }
  }
  return [rules = std::move(rules)](const std::string& name) {
    std::optional<LoraBlend::Rule> last;
    for (const auto& [pattern, rule] : rules) {
      if (std::regex_search(name, pattern)) last = rule;
    }
    return last;
  };
}

}  // namespace godwit
