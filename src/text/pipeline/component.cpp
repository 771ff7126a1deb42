#include "text/pipeline/component.hpp"

#include <ranges>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "text/pipeline/regex_syntax.hpp"

namespace godwit::pipeline {
namespace {

constexpr int kMostComponents = 64;
/// Such a text may be written for each character of a prompt.
constexpr std::size_t kMostOptionBytes = 64;
constexpr int kMostCount = 65535;

}  // namespace

const nlohmann::json& field(const nlohmann::json& object, const char* key) {
  static const nlohmann::json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::vector<Component> Component::all_in(const nlohmann::json& slot, std::string_view kind,
                                         const char* list) {
  std::vector<Component> components;
  std::vector<const nlohmann::json*> pending{&slot};
  for (int seen = 0; !pending.empty(); ++seen) {
    if (seen == kMostComponents)
      fail(ErrorCode::Unsupported, "more than {} {}s", kMostComponents, kind);
    const nlohmann::json& next = *pending.back();
    pending.pop_back();
    if (next.is_null()) continue;
    if (next.at("type") != "Sequence") {
      components.emplace_back(next, kind);
      continue;
    }
    const auto& members = next.at(list).get_ref<const nlohmann::json::array_t&>();
    for (const nlohmann::json& member : members | std::views::reverse) pending.push_back(&member);
  }
  return components;
}

std::string Component::text(const char* key, std::string_view absent) const {
  const nlohmann::json& value = field(*fields_, key);
  std::string text = value.is_null() ? std::string(absent) : value.get<std::string>();
  if (text.size() > kMostOptionBytes)
    fail(ErrorCode::Unsupported, "a {} of more than {} bytes", key, kMostOptionBytes);
  return text;
}

bool Component::flag(const char* key, bool absent) const {
  const nlohmann::json& value = field(*fields_, key);
  return value.is_null() ? absent : value.get<bool>();
}

int Component::count(const char* key, int absent) const {
  const nlohmann::json& value = field(*fields_, key);
  if (value.is_null()) return absent;
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > kMostCount) refuse(key);
  return value.get<int>();
}

Regex Component::pattern() const {
  const nlohmann::json& pattern = fields_->at("pattern");
  if (pattern.contains("String")) return literal_regex(Component(pattern, kind_).text("String"));
  const nlohmann::json& regex = pattern.at("Regex");
  if (regex.is_string()) return compile_regex(regex.get<std::string>(), RegexSyntax::Oniguruma);
  const std::string syntax = Component(regex, kind_).text("syntax", "fancy_regex");
  if (syntax != "oniguruma" && syntax != "fancy_regex")
    fail(ErrorCode::Unsupported, "a regex of the syntax {}", quote(syntax));
  return compile_regex(regex.at("pattern").get<std::string>(),
                       syntax == "oniguruma" ? RegexSyntax::Oniguruma : RegexSyntax::Rust);
}

void Component::refuse() const { fail(ErrorCode::Unsupported, "the {} {}", kind_, quote(type())); }

void Component::refuse(const char* key) const {
  const nlohmann::json& value = field(*fields_, key);
  fail(ErrorCode::Unsupported, "the {} {} with the {} {}", kind_, quote(type()), key,
       value.is_string()      ? quote(value.get<std::string>())
       : value.is_primitive() ? value.dump()
                              : value.type_name());
}

}  // namespace godwit::pipeline
