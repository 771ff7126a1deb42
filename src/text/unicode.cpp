#include "text/unicode.hpp"

#include <algorithm>
#include <iterator>

#include <utf8/unchecked.h>

namespace godwit {
namespace {

/// Whether these bytes are one character with the property White_Space.
bool is_space(std::string_view bytes) {
  if (bytes.size() == 1) return bytes[0] == ' ' || (bytes[0] >= '\t' && bytes[0] <= '\r');
  constexpr std::string_view kWide =
      "\u0085\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u2028"
      "\u2029\u202F\u205F\u3000";
  const int lead = bytes.size() == 2 ? 0xC0 : 0xE0;
  return (bytes[0] & 0xF0) == lead && kWide.find(bytes) != std::string_view::npos;
}

/// The length of the white space character that `piece(length)` gives, or 0.
std::size_t space_length(std::string_view text, const auto& piece) {
  for (std::size_t length = 1; length <= std::min<std::size_t>(text.size(), 3); ++length) {
    if (is_space(piece(length))) return length;
  }
  return 0;
}

}  // namespace

std::string_view trim_start(std::string_view text) {
  const auto first = [&](std::size_t length) { return text.substr(0, length); };
  while (const std::size_t length = space_length(text, first)) text.remove_prefix(length);
  return text;
}

std::string_view trim_end(std::string_view text) {
  const auto last = [&](std::size_t length) { return text.substr(text.size() - length); };
  while (const std::size_t length = space_length(text, last)) text.remove_suffix(length);
  return text;
}

void append_utf8(char32_t c, std::string& text) {
  utf8::unchecked::append(c, std::back_inserter(text));
}

Character first_character(std::string_view text) {
  if (valid_utf8_length(text.substr(0, 4)) == 0) return {};
  auto next = text.begin();
  const char32_t code = utf8::unchecked::next(next);
  return {code, static_cast<std::size_t>(next - text.begin()), true};
}

std::size_t valid_utf8_length(std::string_view text) {
  return utf8::find_invalid(text.begin(), text.end()) - text.begin();
}

}  // namespace godwit
