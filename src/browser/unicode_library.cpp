// The browser's own Unicode tables and regexes, in place of PCRE2's and utf8proc's. All text here
// has come from JavaScript, so it is valid UTF-8.

#include "text/pipeline/unicode_library.hpp"

#include <cstring>

#include "browser/host.hpp"

namespace godwit::pipeline {

extern "C" {
void GODWIT_IMPORT(text_normalize)(const char* text, std::size_t size, NormalForm form);
void GODWIT_IMPORT(text_lowercase)(const char* text, std::size_t size);
/// Leaves the matches' offsets in bytes, as pairs of 32-bit numbers.
int GODWIT_IMPORT(text_find)(const char* pattern, std::size_t pattern_size, const char* text,
                             std::size_t size);
}

std::string normalize(std::string_view text, NormalForm form) {
  text_normalize(text.data(), text.size(), form);
  return browser::take_text();
}

std::string to_lowercase(std::string_view text) {
  text_lowercase(text.data(), text.size());
  return browser::take_text();
}

struct Regex::Compiled {
  std::string pattern;  ///< JavaScript keeps each pattern compiled.
};

Regex::Regex(const std::string& pattern)
    : compiled_(std::make_shared<Compiled>(Compiled{pattern})) {
  browser::checked(text_find(pattern.data(), pattern.size(), "", 0), ErrorCode::Unsupported);
}

std::vector<Regex::Match> Regex::find_all(std::string_view text) const {
  const std::string& pattern = compiled_->pattern;
  browser::checked(text_find(pattern.data(), pattern.size(), text.data(), text.size()),
                   ErrorCode::InvalidArgument);
  const std::string offsets = browser::take_text();
  std::vector<Match> matches(offsets.size() / sizeof(Match));
  if (!matches.empty()) std::memcpy(matches.data(), offsets.data(), offsets.size());
  return matches;
}

}  // namespace godwit::pipeline
