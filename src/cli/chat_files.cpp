#include "cli/chat_files.hpp"

#include <algorithm>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/file_source.hpp"
#include "base/system.hpp"
#include "base/url.hpp"
#include "text/text_file.hpp"
#include "text/unicode.hpp"

namespace godwit::cli {
namespace {

/// Removes a shell's quotes and escapes. Returns nothing if a quote stays open.
std::optional<std::string> without_shell_quoting(std::string_view text) {
  constexpr bool kBackslashEscapes = std::filesystem::path::preferred_separator == '/';
  // In a name that does not begin with one, a quote is more likely an apostrophe.
  const bool quoted = text.starts_with('"') || text.starts_with('\'');
  std::string plain;
  char open = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted && (open == 0 ? c == '"' || c == '\'' : c == open)) {
      open = open == 0 ? c : '\0';
    } else if (kBackslashEscapes && c == '\\' && open != '\'' && i + 1 < text.size() &&
               !is_alphanumeric(text[i + 1])) {
      plain += text[++i];
    } else {
      plain += c;
    }
  }
  return open == 0 ? std::optional(plain) : std::nullopt;
}

void refuse_binary(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with("%PDF-"))
    fail(ErrorCode::BadFormat, "{} is a PDF. Save its text as a plain text file.", name);
  if (bytes.starts_with("PK\3\4")) {
    fail(ErrorCode::BadFormat,
         "{} is a zip archive, as Office documents are. Save its text as a plain text file.", name);
  }
  if (bytes.find('\0') != std::string_view::npos) {
    fail(ErrorCode::BadFormat,
         "{} has a zero byte, so it is binary, or UTF-16 without a byte order mark. Save it as "
         "UTF-8 text.",
         name);
  }
}

std::string with_line_feeds(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

}  // namespace

std::filesystem::path typed_path(std::string_view text) {
  std::error_code ignored;
  if (std::filesystem::exists(text, ignored)) return text;
  const std::string path = without_shell_quoting(text).value_or(std::string(text));
  constexpr std::string_view kScheme = "file://";
  if (path.starts_with(kScheme)) {
    const std::string rest = path.substr(std::min(path.find('/', kScheme.size()), path.size()));
    return percent_decode(rest).value_or(rest);
  }
  const std::optional<std::string> home = environment("HOME");
  if (home && path.starts_with("~/")) return std::filesystem::path(*home) / path.substr(2);
  return path;
}

Message read_document(const std::filesystem::path& file) {
  const std::string name = file.string();
  const std::shared_ptr<const ByteSource> source = as_utf8(file_source(file));
  // First the start alone, since a file named by mistake may be a model of many gigabytes.
  refuse_binary(source->read(0, std::min<std::uint64_t>(source->size(), 4096)).text(), name);
  const std::string text = with_line_feeds(source->read_all().text());
  refuse_binary(text, name);
  if (const std::size_t valid = valid_utf8_length(text); valid < text.size()) {
    fail(ErrorCode::BadFormat,
         "line {} of {} is not UTF-8. The file may be in an older encoding, such as GBK or "
         "Windows-1252. Save it as UTF-8.",
         std::ranges::count(std::string_view(text).substr(0, valid), '\n') + 1, name);
  }
  const std::string_view content = trim_end(text);
  if (content.empty()) fail(ErrorCode::BadFormat, "{} has no text.", name);
  return {Role::System, fmt::format("{}:\n{}", file.filename().string(), content)};
}

}  // namespace godwit::cli
