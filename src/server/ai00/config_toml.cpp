// The only file that includes toml++.

#include <algorithm>
#include <array>
#include <sstream>

#include <nlohmann/json.hpp>
#include <toml++/toml.h>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "server/ai00/config_schema.hpp"
#include "text/text_file.hpp"

namespace godwit::server::ai00 {
namespace {

constexpr std::uint64_t kMostFileBytes = 64 << 10;
constexpr int kMostDepth = 16;
/// toml++ bounds the nesting of brackets, but follows a dotted key until the stack runs out.
constexpr int kMostDots = 2048;

Json json_of(const toml::node& node, int depth = 0) {
  if (depth > kMostDepth) throw toml::parse_error("it is nested too deeply", node.source());
  if (const toml::table* table = node.as_table()) {
    Json object = Json::object();
    for (const auto& [key, value] : *table)
      object[std::string(key.str())] = json_of(value, depth + 1);
    return object;
  }
  if (const toml::array* items = node.as_array()) {
    Json array = Json::array();
    for (const toml::node& item : *items) array.push_back(json_of(item, depth + 1));
    return array;
  }
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* integer = node.as_integer()) return integer->get();
  if (const auto* number = node.as_floating_point()) return number->get();
  return Json::binary({});  // A date or a time, which no key takes.
}

toml::table table_of(const Json& object);

/// Calls `take` with the value as toml++ holds it. TOML has no null.
template <class Take>
void convert(const Json& value, const Take& take);

toml::array array_of(const Json& items) {
  toml::array array;
  for (const Json& item : items)
    convert(item, [&](auto converted) { array.push_back(std::move(converted)); });
  return array;
}

toml::table table_of(const Json& object) {
  toml::table table;
  for (const auto& member : object.items()) {
    convert(member.value(),
            [&](auto converted) { table.insert(member.key(), std::move(converted)); });
  }
  return table;
}

template <class Take>
void convert(const Json& value, const Take& take) {
  if (value.is_object()) take(table_of(value));
  if (value.is_array()) take(array_of(value));
  if (value.is_string()) take(value.get<std::string>());
  if (value.is_boolean()) take(value.get<bool>());
  if (value.is_number_integer()) take(value.get<std::int64_t>());
  if (value.is_number_float()) take(value.get<double>());
}

/// The parser's error message quotes the input, which could be part of a secret.
bool may_hold_secret(const std::string& text, const toml::source_position& at) {
  std::istringstream lines(text);
  std::string line;
  std::string assignment;
  for (std::size_t i = 0; i < at.line && std::getline(lines, line); ++i) {
    if (i + 1 == at.line) line = line.substr(0, at.column);
    if (line.find('=') != std::string::npos) assignment = line;
  }
  return std::ranges::any_of(
      std::array{"slot", "secret", "_keys", "shared_cache"},
      [&](const char* word) { return (assignment + line).find(word) != std::string::npos; });
}

}  // namespace

Json read_toml(const std::filesystem::path& file) {
  const auto source = file_source(file);
  if (source->size() > kMostFileBytes) {
    fail(ErrorCode::BadFormat, "{} has {} bytes, but a configuration may have at most {}.",
         file.string(), source->size(), kMostFileBytes);
  }
  const std::string text = read_text(*source);
  if (std::ranges::count(text, '.') > kMostDots) {
    fail(ErrorCode::BadFormat, "{} may be nested too deeply: it has more than {} dots.",
         file.string(), kMostDots);
  }
  try {
    return json_of(toml::parse(text));
  } catch (const toml::parse_error& error) {
    const toml::source_position at = error.source().begin;
    fail(ErrorCode::BadFormat, "{} is not valid TOML at line {}, column {}: {}", file.string(),
         at.line, at.column,
         may_hold_secret(text, at) ? "check the quotes around this secret" : error.description());
  }
}

std::string toml_text(const Json& table) {
  std::ostringstream text;
  text << toml::toml_formatter(table_of(table), toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
}

}  // namespace godwit::server::ai00
