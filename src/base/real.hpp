#pragma once

#include <optional>
#include <string_view>

namespace godwit {

/// The finite number that all of `text` spells, whatever the locale.
std::optional<double> parse_real(std::string_view text);

}  // namespace godwit
