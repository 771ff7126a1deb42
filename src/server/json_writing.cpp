#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "server/json.hpp"

namespace godwit::server {

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_string(std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  return std::ranges::all_of(text, is_plain) ? fmt::format("\"{}\"", text) : dump(text);
}

std::string json_floats(std::span<const float> values) {
  std::string text = "[";
  for (const float value : values) {
    if (text.size() > 1) text += ',';
    if (!std::isfinite(value)) {
      text += "null";
    } else if (value == 0 && std::signbit(value)) {
      text += "-0.0";  // Parsers read -0 as an integer, which has no sign.
    } else {
      fmt::format_to(std::back_inserter(text), "{}", value);
    }
  }
  return text += ']';
}

}  // namespace godwit::server
