#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/core/json.hpp"

namespace godwit::server {

/// A serialised JSON value. The server writes all its JSON with this class, which is faster than
/// building a tree, both to run and to compile.
///
/// Invalid UTF-8 becomes U+FFFD. A number has the fewest digits that read back exactly, and is null
/// if it is not finite.
class JsonText {
 public:
  using Member = std::pair<std::string_view, JsonText>;

  JsonText(std::nullptr_t = nullptr) : text_("null") {}
  JsonText(std::string_view text);
  JsonText(const char* text) : JsonText(std::string_view(text)) {}
  JsonText(const std::string& text) : JsonText(std::string_view(text)) {}
  JsonText(bool value) : text_(value ? "true" : "false") {}
  JsonText(std::integral auto value) : text_(std::to_string(value)) {}
  JsonText(float value);
  JsonText(double value);
  JsonText(const std::vector<JsonText>& items);
  JsonText(const std::vector<Member>& members);
  template <class T>
  JsonText(const std::optional<T>& value) : JsonText(value ? JsonText(*value) : JsonText()) {}

  /// Serialises a parsed value, such as a part of a request.
  static JsonText of(const Json& value);
  /// An array of numbers that keeps the sign of a zero, so that a state reads back bit for bit.
  static JsonText floats(std::span<const float> values);
  /// `text` must be valid JSON.
  static JsonText raw(std::string text);

  /// This object with further members, so that a stream serialises what never changes only once.
  [[nodiscard]] JsonText with(const std::vector<Member>& members) const;

  [[nodiscard]] const std::string& text() const& { return text_; }
  [[nodiscard]] std::string text() && { return std::move(text_); }

 private:
  std::string text_;
};

using Items = std::vector<JsonText>;
using Members = std::vector<JsonText::Member>;

Members operator+(Members first, const Members& second);
JsonText object(std::initializer_list<JsonText::Member> members);
JsonText array(std::initializer_list<JsonText> items);
inline JsonText text_or_null(const std::string& text) { return text.empty() ? JsonText() : text; }

}  // namespace godwit::server
