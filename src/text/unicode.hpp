#pragma once

#include <string>
#include <string_view>

namespace godwit {

/// U+FFFD, which stands for bytes that spell no character.
inline constexpr char32_t kReplacementCharacter = 0xFFFD;

/// Whether UTF-8 can hold the code point: it is in range, and no surrogate.
constexpr bool is_scalar_value(char32_t c) { return c < 0xD800 || (c > 0xDFFF && c <= 0x10FFFF); }

/// `c` is a scalar value.
void append_utf8(char32_t c, std::string& text);

struct Character {
  char32_t code = kReplacementCharacter;
  std::size_t length = 1;  ///< In bytes.
  bool valid = false;      ///< False for a byte that starts no character.
};

/// The text is not empty.
Character first_character(std::string_view text);

/// How many bytes at the start of the text are valid UTF-8.
std::size_t valid_utf8_length(std::string_view text);

/// These cut off Unicode's white space.
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);

}  // namespace godwit
