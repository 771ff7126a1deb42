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

/// These cut off Unicode's white space.
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);

/// A text file's content without its byte order mark, converted to UTF-8 if the mark is UTF-16's.
std::string decode_text_file(std::string_view bytes);

}  // namespace godwit
