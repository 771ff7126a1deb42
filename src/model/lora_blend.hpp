#pragma once

#include <functional>
#include <optional>
#include <string>

#include "godwit/lora.hpp"

namespace godwit {

/// Gives the last rule that matches a tensor's name, if any does.
using RuleOf = std::function<std::optional<LoraBlend::Rule>(const std::string&)>;

/// Throws InvalidArgument for a pattern that is no regular expression, or an alpha that is not
/// finite.
RuleOf compile_blend(const LoraBlend& blend);

}  // namespace godwit
