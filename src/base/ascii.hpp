#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

// Characters and numbers, whatever the locale.

namespace godwit {

constexpr bool is_alphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

constexpr bool is_control(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7f'; }

inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

/// The whole text as a number from `least` to `most`.
inline std::optional<int> parse_within(std::string_view text, int least, int most, int base = 10) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most)
    return std::nullopt;
  return value;
}

/// A part of a URL, in which a plus sign stands for `plus`. Nothing if a % lacks its two digits.
inline std::optional<std::string> percent_decoded(std::string_view text, char plus = '+') {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i] == '+' ? plus : text[i];
      continue;
    }
    const std::string_view digits = text.substr(i + 1, 2);
    const std::optional<int> byte = parse_within(digits, 0, 255, 16);
    if (!byte || digits.size() < 2 || digits[0] == '-') return std::nullopt;
    decoded += static_cast<char>(*byte);
    i += 2;
  }
  return decoded;
}

}  // namespace godwit
