#include "backend/webgpu/shader_text.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace godwit::webgpu {
namespace {

using Lines = std::span<const std::string>;

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t from = 0; from < text.size(); from += parts.back().size() + 1)
    parts.emplace_back(text.substr(from, text.find(separator, from) - from));
  return parts;
}

/// Replaces each $name with `value`.
std::vector<std::string> substituted(Lines lines, const std::string& name,
                                     const std::string& value) {
  const std::string mark = "$" + name;
  std::vector<std::string> result(lines.begin(), lines.end());
  for (std::string& line : result) {
    for (std::size_t at = 0; (at = line.find(mark, at)) != std::string::npos;)
      line.replace(at, mark.size(), value);
  }
  return result;
}

/// Takes the lines up to the #else or #end that closes a block, and leaves that line in `rest`.
Lines take_block(Lines& rest) {
  int depth = 0;
  for (std::size_t n = 0; n < rest.size(); ++n) {
    const std::string& line = rest[n];
    if (!line.starts_with('#') || line.starts_with("#include")) continue;
    if (depth == 0 && (line == "#end" || line == "#else"))
      return std::exchange(rest, rest.subspan(n)).first(n);
    if (line != "#else") depth += line == "#end" ? -1 : 1;
  }
  fail(ErrorCode::Internal, "a shader lacks an #end");
}

std::string take_line(Lines& rest) { return std::exchange(rest, rest.subspan(1)).front(); }

class Expander {
 public:
  explicit Expander(const Defines& defines) : defines_(defines) {}

  void include(std::string_view name) {
    if (!included_.emplace(name).second) return;
    const auto file = std::ranges::find(shader_files(), name, &ShaderFile::name);
    if (file == shader_files().end()) fail(ErrorCode::Internal, "there is no shader {}", name);
    expand(split(file->text, '\n'));
  }

  std::string text;

 private:
  [[nodiscard]] int value_of(const std::string& word) const {
    int number = 0;
    std::from_chars(word.data(), word.data() + word.size(), number);
    const auto found = defines_.find(word);
    return found == defines_.end() ? number : found->second;
  }

  void expand(Lines rest) {
    while (!rest.empty()) {
      const std::string line = take_line(rest);
      if (!line.starts_with('#')) {
        text += line + '\n';
        continue;
      }
      const std::vector<std::string> words = split(line, ' ');
      if (words[0] == "#include") {
        include(words.at(1));
        continue;
      }
      const Lines body = take_block(rest);
      Lines otherwise;
      if (take_line(rest) == "#else") {
        otherwise = take_block(rest);
        take_line(rest);
      }
      if (words[0] == "#if") {
        expand(value_of(words.at(1)) != 0 ? body : otherwise);
      } else {
        repeat(words[0], words.at(1), value_of(words.at(2)), body);
      }
    }
  }

  void repeat(const std::string& directive, const std::string& name, int count, Lines body) {
    if (directive == "#unroll" && count > 1 && value_of("UNROLL") == 0) {
      text += fmt::format("for (var {0}_ = 0u; {0}_ < {1}; {0}_++) {{\n", name, count);
      expand(substituted(body, name, name + "_"));
      text += "}\n";
      return;
    }
    const bool scoped = directive != "#declare";
    for (int n = 0; n < count; ++n) {
      if (scoped) text += "{\n";
      expand(substituted(body, name, std::to_string(n)));
      if (scoped) text += "}\n";
    }
  }

  const Defines& defines_;
  std::set<std::string, std::less<>> included_;
};

}  // namespace

std::string expand_shader(std::string_view name, const Defines& defines) {
  Expander expander(defines);
  expander.include(name);
  return std::move(expander.text);
}

}  // namespace godwit::webgpu
