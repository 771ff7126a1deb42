#include "grammar/schema_text.hpp"

#include <bit>
#include <vector>

#include "grammar/scanner.hpp"

namespace godwit::grammar {
namespace {

/// Bounds the depth, and the members of an object, each of which the parser compares with all
/// before it. Whenever their number doubles it also copies them, with all that they hold.
void check_shape(std::string_view text, const Scanner& source, Budget& budget) {
  struct Level {
    std::size_t start = 0;
    unsigned members = 0;
  };
  std::vector<Level> levels;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++at;
    } else if (c == '{' || c == '[') {
      levels.push_back({at});
      if (levels.size() > kMostNesting) {
        source.fail_at(at, fmt::format("the nesting passes the limit of {}", kMostNesting));
      }
    } else if (!levels.empty() && (c == '}' || c == ']')) {
      levels.pop_back();
    } else if (!levels.empty() && c == ':') {
      Level& object = levels.back();
      if (std::has_single_bit(object.members)) budget.spend((at - object.start) / 2);
      if (++object.members > kMostMembers) {
        source.fail_at(at, fmt::format("an object passes the limit of {} members", kMostMembers));
      }
    }
  }
}

}  // namespace

nlohmann::ordered_json parse_schema_text(std::string_view text, Budget& budget) {
  const Scanner source(text, "schema");
  check_shape(text, source, budget);
  try {
    return nlohmann::ordered_json::parse(text);
  } catch (const nlohmann::ordered_json::parse_error& error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(" - ") + 3);
    source.fail_at(error.byte - 1, cause.substr(0, cause.find("; last read")));
  } catch (const nlohmann::ordered_json::out_of_range&) {
    fail(ErrorCode::InvalidArgument, "The schema has a number that is too large for a double.");
  }
}

}  // namespace godwit::grammar
