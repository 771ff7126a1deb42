#include "text/tool_list.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include <fmt/core.h>

#include "text/compact_json.hpp"

namespace godwit {
namespace {

/// Writes a schema's definitions in the place of the references to them, since the list has no room
/// for $defs. A reference stays if it is recursive, or once the schema has grown too much.
class Inliner {
 public:
  Inliner(const CompactJson& root, std::size_t schema_bytes) : bytes_left_(kGrowth * schema_bytes) {
    for (const char* table : {"$defs", "definitions"}) {
      const CompactJson* definitions = root.find(table);
      if (definitions == nullptr || !definitions->is_object()) continue;
      for (const CompactJson& one : definitions->parts)
        targets_[fmt::format("\"#/{}/{}", table, one.key.substr(1))] = &one;
    }
  }

  CompactJson expand(const CompactJson& value, int depth = 0) {
    bytes_left_ -= std::min(bytes_left_, value.key.size() + value.text.size());
    CompactJson result{value.key, value.text};
    for (const CompactJson& part : value.parts) {
      const CompactJson* target = depth < kMostDepth ? target_of(part) : nullptr;
      if (target == nullptr) {
        result.parts.push_back(expand(part, depth + 1));
        continue;
      }
      entered_.push_back(target);
      for (CompactJson& member : expand(*target, depth + 1).parts)
        result.parts.push_back(std::move(member));
      entered_.pop_back();
    }
    return result;
  }

 private:
  static constexpr std::size_t kGrowth = 4;
  static constexpr int kMostDepth = 64;

  [[nodiscard]] const CompactJson* target_of(const CompactJson& member) const {
    const auto found = member.key == R"("$ref")" ? targets_.find(member.text) : targets_.end();
    if (found == targets_.end() || bytes_left_ == 0 || !found->second->is_object()) return nullptr;
    return std::ranges::count(entered_, found->second) == 0 ? found->second : nullptr;
  }

  std::map<std::string, const CompactJson*> targets_;  ///< By their pointers, with the quotes.
  std::vector<const CompactJson*> entered_;
  std::size_t bytes_left_;
};

/// Also takes those of the schemas that it is composed of.
void gather_properties(const CompactJson& schema, std::set<std::string>& seen, CompactJson& all) {
  if (const CompactJson* own = schema.find("properties"); own != nullptr && own->is_object()) {
    for (const CompactJson& property : own->parts) {
      if (seen.insert(property.key).second) all.parts.push_back(property);
    }
  }
  for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
    const CompactJson* list = schema.find(keyword);
    if (list == nullptr) continue;
    for (const CompactJson& part : list->parts) gather_properties(part, seen, all);
  }
}

/// A schema that is not JSON has none. Its grammar says what is wrong with it.
std::string arguments_of(const Tool& tool) {
  CompactJson all{.text = "{"};
  if (const std::optional<CompactJson> schema = CompactJson::parse(tool.parameters)) {
    CompactJson body = *schema;
    std::erase_if(body.parts, [](const CompactJson& member) {
      return member.key == R"("$defs")" || member.key == R"("definitions")";
    });
    std::set<std::string> seen;
    gather_properties(Inliner(*schema, schema->write().size()).expand(body), seen, all);
  }
  return all.write();
}

}  // namespace

std::string describe_tools(std::span<const Tool> tools, bool must_call) {
  std::string text = "Tools:\n[";
  for (const Tool& tool : tools) {
    text +=
        fmt::format("{}\n{{\"name\":{},", &tool == tools.data() ? "" : ",", json_string(tool.name));
    if (!tool.description.empty())
      text += fmt::format("\"description\":{},", json_string(tool.description));
    text += fmt::format("\"arguments\":{}}}", arguments_of(tool));
  }
  return text + (must_call ? "\n]\nReturn only a JSON function call."
                           : "\n]\nReturn only a JSON function call, or answer if none is needed.");
}

}  // namespace godwit
