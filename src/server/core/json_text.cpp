#include "server/core/json_text.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace godwit::server {
namespace {

bool needs_no_escape(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

void append_string(std::string_view value, std::string& text) {
  if (std::ranges::all_of(value, needs_no_escape)) {
    text.append(1, '"').append(value).push_back('"');
  } else {
    text += JsonText::of(value).text();
  }
}

/// `start` is an object without its closing brace.
std::string object_text(std::span<const JsonText::Member> members, std::string_view start = "{") {
  std::size_t size = start.size() + 1;
  for (const auto& [key, value] : members) size += key.size() + value.text().size() + 4;
  std::string text;
  text.reserve(size);
  text += start;
  for (const auto& [key, value] : members) {
    if (text.size() > 1) text += ',';
    append_string(key, text);
    text.append(":").append(value.text());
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

JsonText::JsonText(std::string_view text) { append_string(text, text_); }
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

JsonText JsonText::with(const std::vector<Member>& members) const {
  return raw(object_text(members, {text_.data(), text_.size() - 1}));
}

Members operator+(Members first, const Members& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

JsonText object(std::initializer_list<JsonText::Member> members) {
  return JsonText::raw(object_text(members));
}

JsonText array(std::initializer_list<JsonText> items) { return JsonText::raw(array_text(items)); }

}  // namespace godwit::server
