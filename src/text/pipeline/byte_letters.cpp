#include "text/pipeline/byte_letters.hpp"

#include <algorithm>
#include <array>

#include "text/unicode.hpp"

namespace godwit::pipeline {
namespace {

constexpr auto kLetters = [] {
  std::array<char32_t, 256> letters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    letters[byte] = visible ? byte : spare++;
  }
  return letters;
}();

}  // namespace

std::string to_byte_letters(std::string_view bytes) {
  std::string letters;
  for (const char byte : bytes) append_utf8(kLetters[static_cast<unsigned char>(byte)], letters);
  return letters;
}

std::optional<std::string> from_byte_letters(std::string_view letters) {
  std::string bytes;
  while (!letters.empty()) {
    const Character next = first_character(letters);
    const auto byte = std::ranges::find(kLetters, next.code) - kLetters.begin();
    if (byte == std::ssize(kLetters)) return std::nullopt;
    bytes += static_cast<char>(byte);
    letters.remove_prefix(next.length);
  }
  return bytes;
}

}  // namespace godwit::pipeline
