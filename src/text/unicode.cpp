#include "text/unicode.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace godwit {
namespace {

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    if (at + 2 > bytes.size()) return kReplacementCharacter;
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    char32_t c = unit(at);
    if ((c & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      c = 0x10000 + ((c & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(is_scalar_value(c) ? c : kReplacementCharacter, text);
  }
  return text;
}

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
  constexpr std::array<char32_t, 4> kLeadBits = {0x00, 0xC0, 0xE0, 0xF0};
  int trailing = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeadBits[trailing] | c >> (6 * trailing));
  while (trailing-- > 0) text += static_cast<char>(0x80 | (c >> (6 * trailing) & 0x3F));
}

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, true};
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return {};
  char32_t code = lead & (0x7F >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return {};
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 3> kLeast = {0x80, 0x800, 0x10000};  // Lower ones are overlong.
  if (code < kLeast[length - 2] || !is_scalar_value(code)) return {};
  return {code, length, true};
}

std::size_t valid_utf8_length(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size()) {
    const Character next = first_character(text.substr(length));
    if (!next.valid) break;
    length += next.length;
  }
  return length;
}

std::string decode_text_file(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), false);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), true);
  return std::string(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

}  // namespace godwit
