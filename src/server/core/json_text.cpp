#include "server/core/json_text.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace godwit::server {
namespace {

bool needs_no_escape(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

std::string object_text(std::span<const JsonText::Member> members) {
  std::string text = "{";
  for (const auto& [key, value] : members) {
    if (text.size() > 1) text += ',';
    text.append(JsonText(key).text()).append(":").append(value.text());
  }
  text += '}';
  return text;
}

std::string array_text(std::span<const JsonText> items) {
  std::string text = "[";
  for (const JsonText& item : items) text.append(text.size() > 1 ? "," : "").append(item.text());
  text += ']';
  return text;
}

}  // namespace

JsonText::JsonText(std::string_view text)
    : text_(std::ranges::all_of(text, needs_no_escape) ? fmt::format("\"{}\"", text)
                                                       : of(text).text()) {}
JsonText::JsonText(float value) : text_(std::isfinite(value) ? fmt::format("{}", value) : "null") {}
JsonText::JsonText(double value)
    : text_(std::isfinite(value) ? fmt::format("{}", value) : "null") {}
JsonText::JsonText(const std::vector<JsonText>& items) : text_(array_text(items)) {}
JsonText::JsonText(const std::vector<Member>& members) : text_(object_text(members)) {}

JsonText JsonText::of(const Json& value) {
  return raw(value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

JsonText JsonText::floats(std::span<const float> values) {
  std::string text = "[";
  for (const float value : values) {
    if (text.size() > 1) text += ',';
    // Parsers read -0 as an integer, which has no sign.
    text += value == 0 && std::signbit(value) ? "-0.0" : JsonText(value).text();
  }
  text += ']';
  return raw(std::move(text));
}

JsonText JsonText::raw(std::string text) {
  JsonText value;
  value.text_ = std::move(text);
  return value;
}

JsonText object(std::initializer_list<JsonText::Member> members) {
  return JsonText::raw(object_text(members));
}

JsonText array(std::initializer_list<JsonText> items) { return JsonText::raw(array_text(items)); }

}  // namespace godwit::server
