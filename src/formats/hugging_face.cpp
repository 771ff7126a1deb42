#include "formats/hugging_face.hpp"

#include <set>

#include <nlohmann/json.hpp>

#include "base/quote.hpp"
#include "formats/json_object.hpp"
#include "formats/placement.hpp"

namespace godwit {
namespace {

using Json = nlohmann::json;

Json parse_object(const ByteSource& source) {
  return read_json_object(source, {0, source.size()}, "it");
}

bool is_plain_name(std::string_view name) {
  using namespace std::string_view_literals;
  return !name.empty() && name[0] != '.' &&
         name.find_first_of("/\\:\0"sv) == std::string_view::npos;
}

}  // namespace

std::vector<std::string> read_shard_names(const ByteSource& index) {
  const Json object = parse_object(index);
  const auto map = object.find("weight_map");
  if (map == object.end() || !map->is_object() || map->empty())
    fail_damaged(index, "it has no \"weight_map\"");
  std::set<std::string> names;
  for (const auto& [tensor, file] : map->items()) {
    if (!file.is_string() || !is_plain_name(file.get_ref<const std::string&>()))
      fail_damaged(index, "it names no file beside it for the tensor {}", quote(tensor));
    names.insert(file.get<std::string>());
  }
  return {names.begin(), names.end()};
}

std::map<std::string, std::string> read_config(const ByteSource& config) {
  const Json object = parse_object(config);
  std::map<std::string, std::string> entries;
  for (const auto& [key, value] : object.items()) {
    if (value.is_string()) {
      entries[key] = value.get<std::string>();
    } else if (!value.is_null()) {
      entries[key] = value.is_number() ? value.dump() : value.type_name();
    }
  }
  return entries;
}

}  // namespace godwit
