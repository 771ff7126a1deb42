#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "base/quote.hpp"
#include "text/unicode.hpp"
#include "text/vocabulary_file.hpp"

namespace godwit {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Moves the escape at the start of `rest`, which follows a backslash, to `piece`. False if it is
/// none that Python's repr() writes.
bool take_escape(std::string_view& rest, bool is_bytes, std::string& piece) {
  if (rest.empty()) return false;
  const char letter = rest.front();
  rest.remove_prefix(1);

  constexpr std::string_view kLetters = "\\'\"nrt";
  constexpr std::string_view kMeanings = "\\'\"\n\r\t";
  if (const std::size_t index = kLetters.find(letter); index != std::string_view::npos) {
    piece += kMeanings[index];
    return true;
  }

  if (letter != 'x' && (is_bytes || (letter != 'u' && letter != 'U'))) return false;
  const std::size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
  const auto value = parse_number(rest.substr(0, digits), 16);
  if (rest.size() < digits || !value || !is_scalar_value(*value)) return false;
  rest.remove_prefix(digits);
  // In a string, even \xHH is a code point: '\x80' has two bytes, and b'\x80' has one.
  if (is_bytes) {
    piece += static_cast<char>(*value);
  } else {
    append_utf8(*value, piece);
  }
  return true;
}

std::optional<std::string> parse_literal(std::string_view literal) {
  const bool is_bytes = literal.starts_with('b');
  if (is_bytes) literal.remove_prefix(1);
  if (literal.size() < 2 || literal.front() != literal.back()) return std::nullopt;
  const char delimiter = literal.front();
  if (delimiter != '\'' && delimiter != '"') return std::nullopt;

  std::string piece;
  for (std::string_view rest = literal.substr(1, literal.size() - 2); !rest.empty();) {
    const char c = rest.front();
    rest.remove_prefix(1);
    if (c == delimiter) return std::nullopt;
    if (c != '\\') {
      piece += c;
    } else if (!take_escape(rest, is_bytes, piece)) {
      return std::nullopt;
    }
  }
  return piece;
}

void parse_line(VocabularyFile& file, std::size_t position, std::string_view line) {
  // The literal may hold spaces, so the fields are split at the first space and the last.
  const std::size_t first = line.find_first_of(" \t");
  const std::size_t last = line.find_last_of(" \t");
  const auto length = first == last ? std::nullopt : parse_number(line.substr(last + 1), 10);
  if (!length) {
    file.fail_at(
        position,
        fmt::format("expected an id, a quoted token and its length, but found {}", quote(line)));
  }
  const TokenId token = file.parse_id(position, line.substr(0, first));
  const std::string_view literal = trim(line.substr(first, last - first));
  const std::optional<std::string> piece = parse_literal(literal);
  if (!piece) {
    file.fail_at(position,
                 fmt::format("{} is not a Python string or bytes literal", quote(literal)));
  }
  if (piece->size() != *length) {
    file.fail_at(position, fmt::format("the token {} has {} bytes, but the line says {}",
                                       quote(*piece), piece->size(), *length));
  }
  file.vocabulary.add(token, *piece);
}

}  // namespace

void parse_text_vocabulary(VocabularyFile& file) {
  for (std::size_t start = 0; start < file.text.size();) {
    const std::string_view rest = file.text.substr(start);
    const std::string_view whole(rest.begin(), std::ranges::find_if(rest, is_line_end));
    const std::string_view line = trim(whole);
    if (!line.empty() && !line.starts_with('#')) parse_line(file, start, line);
    start += whole.size() + 1;
  }
}

}  // namespace godwit
