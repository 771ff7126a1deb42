#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace godwit {

/// A JSON value as a prompt writes it: in its own order, without white space, and with one spelling
/// for each string and number. Unlike nlohmann's ordered objects, it is parsed in linear time.
struct CompactJson {
  std::string key;   ///< Its name with the quotes, if it is a member of an object.
  std::string text;  ///< A scalar, or the opening bracket of an array or an object.
  std::vector<CompactJson> parts;

  /// Nothing if the text is not JSON, or is nested too deeply.
  static std::optional<CompactJson> parse(std::string_view text);

  [[nodiscard]] bool is_object() const { return text == "{"; }
  /// Null if there is no such member.
  [[nodiscard]] const CompactJson* find(std::string_view name) const;
  [[nodiscard]] std::string write() const;
};

/// A text as a JSON string.
std::string json_string(std::string_view text);

/// JSON in its compact form. Any other text is returned as it is.
std::string compact(std::string_view json);

}  // namespace godwit
