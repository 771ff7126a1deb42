#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "text/vocabulary.hpp"

namespace godwit {

/// A vocabulary file while it is parsed: what the parsers of both forms share.
struct VocabularyFile {
  std::string_view name;
  std::string_view text;  ///< As UTF-8, without a byte order mark.
  Vocabulary vocabulary;

  /// Throws BadFormat, naming the line that the byte at `position` of the text is on.
  [[noreturn]] void fail_at(std::size_t position, std::string_view cause) const;

  /// Reads the decimal id of a new token.
  [[nodiscard]] TokenId parse_id(std::size_t position, std::string_view digits) const;
};

/// Empty unless all of `digits` is a number that fits.
std::optional<std::uint32_t> parse_number(std::string_view digits, int base);

/// Lines of `<id> <Python string or bytes literal> <length in bytes>`.
void parse_text_vocabulary(VocabularyFile& file);

/// An object from each id to a string, or to an array of byte values.
void parse_json_vocabulary(VocabularyFile& file);

}  // namespace godwit
