#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/json.hpp"

namespace godwit::server::openai {

/// A JSON value that is written already. Responses are built of these, which takes less time than
/// a tree would, both to run and to compile.
class JsonText {
 public:
  using Member = std::pair<std::string_view, JsonText>;

  JsonText(std::nullptr_t = nullptr) : text_("null") {}
  JsonText(const char* text) : text_(json_string(text)) {}
  JsonText(std::string_view text) : text_(json_string(text)) {}
  JsonText(const std::string& text) : text_(json_string(text)) {}
  JsonText(bool value) : text_(value ? "true" : "false") {}
  JsonText(std::integral auto value) : text_(std::to_string(value)) {}
  JsonText(float value);
  JsonText(const std::vector<JsonText>& items);
  JsonText(const std::vector<Member>& members);
  template <class T>
  JsonText(const std::optional<T>& value) : JsonText(value ? JsonText(*value) : JsonText()) {}

  /// `text` is valid JSON.
  static JsonText raw(std::string text);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

using Items = std::vector<JsonText>;
using Members = std::vector<JsonText::Member>;

inline JsonText object(std::initializer_list<JsonText::Member> members) { return Members(members); }
inline JsonText array(std::initializer_list<JsonText> items) { return Items(items); }

}  // namespace godwit::server::openai
