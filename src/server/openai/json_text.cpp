#include "server/openai/json_text.hpp"

#include <cmath>

#include <fmt/core.h>

namespace godwit::server::openai {

JsonText::JsonText(float value) : text_(std::isfinite(value) ? fmt::format("{}", value) : "null") {}

JsonText::JsonText(const std::vector<JsonText>& items) : text_("[") {
  for (const JsonText& item : items) text_.append(text_.size() > 1 ? "," : "").append(item.text_);
  text_ += ']';
}

JsonText::JsonText(const std::vector<Member>& members) : text_("{") {
  for (const auto& [key, value] : members) {
    if (text_.size() > 1) text_ += ',';
    text_.append(json_string(key)).append(":").append(value.text_);
  }
  text_ += '}';
}

JsonText JsonText::raw(std::string text) {
  JsonText value;
  value.text_ = std::move(text);
  return value;
}

}  // namespace godwit::server::openai
