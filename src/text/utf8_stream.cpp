#include "text/utf8_stream.hpp"

#include "text/unicode.hpp"

namespace godwit {
namespace {

/// Whether more bytes can complete these to one character. Only a second byte has a narrower range
/// than 80 to BF, and that range always includes one of the two ends.
bool is_prefix_of_character(const std::string& bytes) {
  const auto completed_by = [&](char byte) {
    return first_character(bytes + std::string(3, byte)).length > bytes.size();
  };
  return completed_by('\x80') || completed_by('\xBF');
}

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::string extended = pending_ + bytes.front();
    if (first_character(extended).valid) {
      text += extended;
      pending_.clear();
    } else if (is_prefix_of_character(extended)) {
      pending_ = extended;
    } else if (pending_.empty()) {
      append_utf8(kReplacementCharacter, text);
    } else {
      text += finish();
      continue;  // The byte may start the next character.
    }
    bytes.remove_prefix(1);
  }
  return text;
}

std::string Utf8Stream::finish() {
  std::string text;
  if (!pending_.empty()) append_utf8(kReplacementCharacter, text);
  pending_.clear();
  return text;
}

}  // namespace godwit
