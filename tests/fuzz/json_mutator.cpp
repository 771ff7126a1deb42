#include "fuzz/json_mutator.hpp"

#include <vector>

namespace godwit::fuzz {
namespace {

// clang-format off
constexpr std::string_view kEdgeValues[] = {
    "0", "1", "2", "3", "-1", "-0.0", "0.5", "5", "8", "32", "255", "256", "65536", "2147483647",
    "2147483648", "-2147483648", "4294967296", "4611686018427387904", "9223372036854775807",
    "-9223372036854775808", "18446744073709551615", "1e-45", "1e-320", "3e38", "-3e38", "1e308",
    "true", "false", "null", "[]", "{}", "[0]", "[[]]", "[null]", R"("")", R"([""])", R"("a")",
    R"("\u0000")", R"("\u001b")", R"("\n\n")", R"("é🦆")"};
// clang-format on

/// A member of an object, or an item of an array, whose value then starts where it does.
struct Part {
  std::size_t start = 0, value = 0, end = 0;

  [[nodiscard]] bool is_member() const { return value != start; }
};

/// Appends the parts of the object at `at`, however deep, and gives the offset after it.
std::size_t scan_object(std::string_view text, std::size_t at, std::vector<Part>& parts) {
  std::vector<Part> open;
  for (bool in_string = false; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      if (c == '\\') ++at;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      open.push_back({at + 1, at + 1});
    } else if (c == ':') {
      open.back().value = at + 1;
    } else if (c == ',' || c == '}' || c == ']') {
      if (at > open.back().start) parts.push_back({open.back().start, open.back().value, at});
      open.back() = {at + 1, at + 1};
      if (c != ',') open.pop_back();
      if (open.empty()) return at + 1;
    }
  }
  return 0;
}

std::vector<Part> parts_of(std::string_view text) {
  std::vector<Part> parts;
  // A safetensors file has data after its header, and a batch file has an object on each line.
  for (std::size_t at = text.find("{\""); at != std::string_view::npos;) {
    const std::size_t end = scan_object(text, at, parts);
    at = end == 0 ? std::string_view::npos : text.find("{\"", end);
  }
  return parts;
}

const auto& pick(const auto& options, Random& random) {
  return options[random.next() % std::size(options)];
}

}  // namespace

std::size_t end_of_object(std::string_view text) {
  std::vector<Part> parts;
  return text.starts_with('{') ? scan_object(text, 0, parts) : 0;
}

std::string mutate_json(std::string text, std::span<const std::string> donors, Random& random) {
  const std::string donor = random.next() % 4 == 0 ? text : pick(donors, random);
  const std::vector<Part> own = parts_of(text);
  const std::vector<Part> others = parts_of(donor);
  if (own.empty() || others.empty()) return text;
  const Part part = pick(own, random);
  const Part other = pick(others, random);
  const std::size_t length = part.end - part.value;
  const std::string value = donor.substr(other.value, other.end - other.value);
  const std::string key = other.is_member() ? donor.substr(other.start, other.value - other.start)
                                            : std::string(R"("a":)");
  switch (random.next() % 6) {
    case 0:
    case 1: return text.replace(part.value, length, pick(kEdgeValues, random));
    case 2: return text.replace(part.value, length, value);
    case 3: return text.insert(part.start, (part.is_member() ? key : "") + value + ',');
    case 4: return text.insert(part.end, "}").insert(part.value, '{' + key);
    default: break;
  }
  const std::size_t start = part.start - (text[part.start - 1] == ',' ? 1 : 0);
  const std::size_t end = part.end + (start == part.start && text[part.end] == ',' ? 1 : 0);
  return text.erase(start, end - start);
}

}  // namespace godwit::fuzz
