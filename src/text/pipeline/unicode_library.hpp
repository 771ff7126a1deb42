#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// All that needs Unicode's tables. These come from PCRE2 and utf8proc, or in a browser from
// JavaScript. Bytes that are not UTF-8 are passed on, and match nothing.

namespace godwit::pipeline {

enum class NormalForm { Nfc, Nfd, Nfkc, Nfkd };

/// Takes time in proportion to the text, or nearly.
std::string normalize(std::string_view text, NormalForm form);

/// Maps each character by itself, so a final sigma is like any other.
std::string to_lowercase(std::string_view text);

class Regex {
 public:
  struct Match {
    std::size_t begin;
    std::size_t end;
  };

  /// The pattern means the same to PCRE2 and JavaScript, as those of regex_syntax.hpp do. Throws
  /// Unsupported with the library's reason.
  explicit Regex(const std::string& pattern);

  /// From left to right, without overlap. No empty match directly follows another match.
  [[nodiscard]] std::vector<Match> find_all(std::string_view text) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace godwit::pipeline
