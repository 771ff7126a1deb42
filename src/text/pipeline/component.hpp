#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "text/pipeline/unicode_library.hpp"

namespace godwit::pipeline {

/// An object of a tokenizer.json that has a "type", such as a normalizer.
///
/// The errors of this folder are phrases: Unsupported names what the file has, and BadFormat its
/// damage. load_tokenizer_json() makes sentences of them, and of the JSON library's exceptions.
class Component {
 public:
  /// `kind` is as in "normalizer".
  Component(const nlohmann::json& fields, std::string_view kind) : fields_(&fields), kind_(kind) {}

  /// Those of one slot of the file in order, with every Sequence opened. `list` is the field that
  /// has a Sequence's members.
  static std::vector<Component> all_in(const nlohmann::json& slot, std::string_view kind,
                                       const char* list);

  // A field that is absent or null has the given value.
  [[nodiscard]] std::string text(const char* key, std::string_view absent = "") const;
  [[nodiscard]] bool flag(const char* key, bool absent = false) const;
  [[nodiscard]] int count(const char* key, int absent = 0) const;

  [[nodiscard]] std::string type() const { return text("type"); }
  /// The field "pattern", which is a string or a regex.
  [[nodiscard]] Regex pattern() const;

  [[noreturn]] void refuse() const;
  /// For a value of this field that is not supported.
  [[noreturn]] void refuse(const char* key) const;

 private:
  const nlohmann::json* fields_;
  std::string_view kind_;
};

/// Null if there is none.
const nlohmann::json& field(const nlohmann::json& object, const char* key);

}  // namespace godwit::pipeline
