// text/words.hpp with the browser's own Unicode tables, in place of PCRE2's and utf8proc's. All
// text here has come from JavaScript, so it is valid UTF-8.

#include "text/words.hpp"

#include <vector>

#include "browser/host.hpp"

namespace godwit {

extern "C" {
void GODWIT_IMPORT(text_normalize)(const char* text, std::size_t size);
/// Writes the length of each word, and returns their number.
std::size_t GODWIT_IMPORT(text_split)(const char* text, std::size_t size, std::uint32_t* lengths);
}

std::string to_nfc(std::string_view text) {
  text_normalize(text.data(), text.size());
  return browser::take_text();
}

void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit) {
  std::vector<std::uint32_t> lengths(text.size());
  lengths.resize(text_split(text.data(), text.size(), lengths.data()));
  for (const std::uint32_t length : lengths) {
    visit(text.substr(0, length));
    text.remove_prefix(length);
  }
}

}  // namespace godwit
