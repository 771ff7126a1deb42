#pragma once

#include <functional>
#include <optional>
#include <string>

#include "godwit/lora.hpp"

namespace godwit {

/// Gives the alpha for a tensor's name, or nothing if no rule matches.
using AlphaOf = std::function<std::optional<float>(const std::string&)>;

/// Throws InvalidArgument for a pattern that is no regular expression, or an alpha that is not
/// finite.
AlphaOf compile_blend(const LoraBlend& blend);

}  // namespace godwit
