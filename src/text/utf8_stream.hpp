#pragma once

#include <string>
#include <string_view>

namespace godwit {

/// Makes valid UTF-8 of bytes that arrive in pieces, such as those of generated tokens.
///
/// Each maximal subpart of an ill-formed sequence becomes one U+FFFD, as the Unicode Standard
/// recommends in section 3.9. The results, joined, do not depend on how the bytes were split.
class Utf8Stream {
 public:
  /// The text that these bytes complete. The start of a character, up to 3 bytes, is held back.
  [[nodiscard]] std::string push(std::string_view bytes);

  /// U+FFFD if the input ended inside a character, or else nothing. The stream can then be reused.
  [[nodiscard]] std::string finish();

 private:
  std::string pending_;  ///< A proper prefix of a well-formed character.
};

}  // namespace godwit
