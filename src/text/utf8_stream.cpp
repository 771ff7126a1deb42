#include "text/utf8_stream.hpp"

#include "text/unicode.hpp"

// The byte ranges are those of table 3-7 of the Unicode Standard.

namespace godwit {
namespace {

/// The length of the characters that start with this byte, or 0 if none does.
std::size_t sequence_length(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2) return 0;
  if (lead < 0xE0) return 2;
  if (lead < 0xF0) return 3;
  return lead < 0xF5 ? 4 : 0;
}

bool continues(std::string_view prefix, unsigned char byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  if (prefix.size() > 1) return true;
  switch (static_cast<unsigned char>(prefix[0])) {
    case 0xE0: return byte >= 0xA0;  // Lower ones are overlong.
    case 0xED: return byte < 0xA0;   // Higher ones are surrogates.
    case 0xF0: return byte >= 0x90;  // Lower ones are overlong.
    case 0xF4: return byte < 0x90;   // Higher ones pass U+10FFFF.
    default: return true;
  }
}

}  // namespace

std::string Utf8Stream::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (!pending_.empty() && !continues(pending_, byte)) text += finish();
    pending_ += byte;
    const std::size_t length = sequence_length(pending_[0]);
    if (length == 0) {
      text += finish();
    } else if (pending_.size() == length) {
      text += pending_;
      pending_.clear();
    }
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
