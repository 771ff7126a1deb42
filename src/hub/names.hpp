#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace godwit {

/// A released model. Its files are superseded often, so it is a pattern rather than one file.
struct ShortName {
  std::string_view name;
  std::string_view repository;
  std::string_view pattern;  ///< A '*' stands for any characters but '-' and '/'.
  std::uint64_t bytes;       ///< Roughly: two for each parameter.
  std::string_view description;
};

inline constexpr std::string_view kDefaultModel = "rwkv7-g1-0.1b";
/// The tokenizer of the Pile models, for those whose repository lacks it.
inline constexpr std::string_view kNeoXTokenizer = "hf:EleutherAI/gpt-neox-20b/tokenizer.json";

std::span<const ShortName> short_names();

/// Whether this is a short name, in any case, or starts with "hf:".
bool is_hub_name(std::string_view name);

/// As in "rwkv7-g1i_preview3260-7.2b-20260716-ctx12288.pth".
bool is_preview(std::string_view file);

/// A short name or hf:OWNER/REPO[/FILE]: a repository, and a rule that picks one of its files. FILE
/// may also be a folder.
class ModelName {
 public:
  /// Throws InvalidArgument for anything else.
  explicit ModelName(std::string_view name);

  [[nodiscard]] const std::string& repository() const { return repository_; }
  [[nodiscard]] bool is_short() const { return !pattern_.empty(); }

  /// Those of `files` that the name could mean, each once: previews and then releases, oldest
  /// first.
  [[nodiscard]] std::vector<std::string> matches(std::vector<std::string> files) const;
  /// The one that it does mean. Throws InvalidArgument if a bare repository has several.
  [[nodiscard]] std::optional<std::string> choose(std::vector<std::string> files) const;
  /// Throws NotFound, offering what the repository has instead.
  [[noreturn]] void fail_absent(std::vector<std::string> files) const;

 private:
  std::string repository_;
  std::string file_;          ///< Empty unless given.
  std::string_view pattern_;  ///< Empty unless a short name.
};

/// hf:OWNER/REPO/FILE
std::string full_name(std::string_view repository, std::string_view file);

// A name that passes these checks cannot escape a folder that it is appended to.
bool is_repository_name(std::string_view name);
bool is_file_name(std::string_view name);
bool is_hash(std::string_view text);  ///< A SHA-1 or SHA-256 in lower-case hexadecimal.

}  // namespace godwit
