#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/vocabulary.hpp"

namespace godwit {

/// The rules of byte-pair encoding: which neighbouring tokens join, and in what order.
class Merges {
 public:
  /// Each rule ranks after all earlier ones.
  void add(TokenId left, TokenId right, TokenId joined);

  /// Joins the best-ranked pair, the leftmost of equals, until none is left. A word of n tokens
  /// takes O(n log n) time.
  void apply(std::vector<TokenId>& word) const;

 private:
  struct Rule {
    std::uint32_t rank;
    TokenId joined;
  };

  static std::uint64_t key(TokenId left, TokenId right) {
    return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  }

  std::unordered_map<std::uint64_t, Rule> rules_;
  std::uint32_t count_ = 0;
};

/// A byte-level BPE tokenizer, such as GPT-NeoX's.
struct BpeDefinition {
  Vocabulary vocabulary;  ///< With the added tokens.
  std::array<std::optional<TokenId>, 256> byte_tokens;
  Merges merges;
  bool nfc = false;

  // Added tokens are cut out of the text wherever they appear.
  Vocabulary added_before_nfc;
  Vocabulary added_after_nfc;
  std::optional<TokenId> end_of_text;
};

/// Whether a file is meant as a Hugging Face tokenizer.json, and not as a World vocabulary.
bool is_tokenizer_json(std::string_view text);

/// Throws Unsupported, naming the part, for anything but byte-level BPE; otherwise BadFormat.
BpeDefinition parse_tokenizer_json(std::string_view name, std::string_view text);

}  // namespace godwit
