#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include <fast_float/fast_float.h>

namespace godwit {

/// The whole text as a finite number, whatever the locale.
inline std::optional<double> parse_real(std::string_view text) {
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  const bool valid = error == std::errc() && end == text.data() + text.size();
  return valid && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

}  // namespace godwit
