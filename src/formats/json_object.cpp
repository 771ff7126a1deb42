#include "formats/json_object.hpp"

#include <nlohmann/json.hpp>

namespace godwit {
namespace {

/// Every value but the first follows a comma, or is the first in its brackets.
std::size_t most_values_in(std::string_view json) {
  std::size_t count = 1;
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == ',' || c == '[' || c == '{')) ++count;
  }
  return count;
}

}  // namespace

nlohmann::json read_json_object(const ByteSource& source, Extent text, std::string_view what) {
  if (text.length > kMostJsonBytes) fail_damaged(source, "{} claims {} bytes", what, text.length);
  require_within(source, text, what);
  const Bytes bytes = source.read(text.offset, text.length);
  if (most_values_in(bytes.text()) > kMostJsonValues)
    fail_damaged(source, "{} has more than {} values", what, kMostJsonValues);
  auto object = nlohmann::json::parse(bytes.text(), nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) fail_damaged(source, "{} is not a JSON object", what);
  return object;
}

}  // namespace godwit
