#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.hpp"
#include "base/integer.hpp"

namespace godwit {

/// The bytes of each token, by id. Ids may be left out.
class Vocabulary {
 public:
  static constexpr TokenId kMaxSize = 1 << 22;
  /// Some forty times World's. It keeps offsets into the pieces and the trie within 32 bits.
  static constexpr std::uint64_t kMaxBytes = 64 << 20;

  /// World's longest has 128, and GPT-NeoX's 512. A search for the longest match can read this far
  /// at every byte of a text.
  static constexpr std::size_t kMaxPieceBytes = 1024;

  /// The id is below kMaxSize and has no piece yet.
  void add(TokenId token, std::string_view piece);

  /// Empty for an id that has none.
  [[nodiscard]] std::string_view piece(TokenId token) const {
    if (token < 0 || token >= size()) return {};
    return {bytes_.data() + spans_[token].start, spans_[token].length};
  }

  /// The highest id plus one.
  [[nodiscard]] int size() const { return static_cast<int>(spans_.size()); }

 private:
  struct Span {
    std::uint32_t start = 0;
    std::uint32_t length = 0;
  };

  std::string bytes_;
  std::vector<Span> spans_;
};

/// Throws InvalidArgument for a byte of a text that the vocabulary of this name cannot spell.
[[noreturn]] void fail_on_byte(std::string_view name, char byte, std::size_t offset);

/// The text of a tokenizer's file, saved as UTF-8 or, with its mark, as UTF-16.
std::string read_vocabulary_file(const ByteSource& source);

/// Parses either form of a World-style vocabulary.
Vocabulary parse_vocabulary(std::string_view name, std::string_view text);

}  // namespace godwit
