#include "text/tokenizer.hpp"

#include <utility>

#include <embedded/world_vocabulary.hpp>

#include "base/error.hpp"
#include "text/bpe.hpp"
#include "text/piece_trie.hpp"
#include "text/vocabulary.hpp"
#include "text/words.hpp"

namespace godwit {
namespace {

[[noreturn]] void fail_on_byte(std::string_view name, char byte, std::size_t offset) {
  fail(ErrorCode::InvalidArgument,
       "the vocabulary {} has no token for the byte 0x{:02x}{} of the text. Remove that character, "
       "or save the text as UTF-8 if it is in another encoding.",
       name, static_cast<unsigned char>(byte),
       offset == std::string_view::npos ? "" : fmt::format(" at offset {}", offset));
}

void check_piece_lengths(std::string_view name, const Vocabulary& vocabulary) {
  for (TokenId token = 0; token < vocabulary.size(); ++token) {
    const std::size_t length = vocabulary.piece(token).size();
    if (length <= Vocabulary::kMaxPieceBytes) continue;
    fail(ErrorCode::BadFormat,
         "{} gives the token {} {} bytes, and the limit is {}. Name another vocabulary with "
         "--tokenizer.",
         name, token, length, Vocabulary::kMaxPieceBytes);
  }
}

/// At each position, takes the longest piece that the rest of the text starts with.
class LongestMatchTokenizer final : public Tokenizer {
 public:
  LongestMatchTokenizer(std::string name, Vocabulary vocabulary)
      : name_(std::move(name)), vocabulary_(std::move(vocabulary)), trie_(vocabulary_) {}

  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const override {
    std::vector<TokenId> tokens;
    tokens.reserve(text.size() / 3);  // Prose has three to five bytes a token.
    for (std::string_view rest = text; !rest.empty();) {
      const PieceTrie::Match match = trie_.longest_prefix(rest);
      if (match.length == 0) fail_on_byte(name_, rest[0], text.size() - rest.size());
      tokens.push_back(match.token);
      rest.remove_prefix(match.length);
    }
    return tokens;
  }

  [[nodiscard]] std::string_view piece(TokenId token) const override {
    return vocabulary_.piece(token);
  }

  [[nodiscard]] int size() const override { return vocabulary_.size(); }

  [[nodiscard]] std::optional<TokenId> end_of_text() const override {
    const bool spells_text = piece(0).find_first_not_of('\0') != std::string_view::npos;
    return spells_text ? std::nullopt : std::optional<TokenId>(0);
  }

  [[nodiscard]] const std::string& name() const override { return name_; }

 private:
  std::string name_;
  Vocabulary vocabulary_;
  PieceTrie trie_;
};

/// Appends the tokens of `added` where the text has them, leftmost and longest first, and leaves
/// what lies between them to `encode_rest`.
void cut_out(const PieceTrie& added, std::string_view text, std::vector<TokenId>& tokens,
             const auto& encode_rest) {
  for (std::size_t at = 0; at < text.size();) {
    const PieceTrie::Match match = added.longest_prefix(text.substr(at));
    if (match.length == 0) {
      ++at;
      continue;
    }
    encode_rest(text.substr(0, at));
    tokens.push_back(match.token);
    text.remove_prefix(std::exchange(at, 0) + match.length);
  }
  encode_rest(text);
}

class BpeTokenizer final : public Tokenizer {
 public:
  BpeTokenizer(std::string name, BpeDefinition definition)
      : name_(std::move(name)),
        definition_(std::move(definition)),
        before_nfc_(definition_.added_before_nfc),
        after_nfc_(definition_.added_after_nfc) {}

  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const override {
    std::vector<TokenId> tokens;
    std::vector<TokenId> joined;
    const std::function encode_word = [&](std::string_view word) {
      joined.clear();
      for (const char byte : word) {
        const auto token = definition_.byte_tokens[static_cast<unsigned char>(byte)];
        if (!token) fail_on_byte(name_, byte, text.find(byte));
        joined.push_back(*token);
      }
      definition_.merges.apply(joined);
      tokens.insert(tokens.end(), joined.begin(), joined.end());
    };
    cut_out(before_nfc_, text, tokens, [&](std::string_view part) {
      cut_out(after_nfc_, definition_.nfc ? to_nfc(part) : std::string(part), tokens,
              [&](std::string_view words) { for_each_word(words, encode_word); });
    });
    return tokens;
  }

  [[nodiscard]] std::string_view piece(TokenId token) const override {
    return definition_.vocabulary.piece(token);
  }

  [[nodiscard]] int size() const override { return definition_.vocabulary.size(); }

  [[nodiscard]] std::optional<TokenId> end_of_text() const override {
    return definition_.end_of_text;
  }

  [[nodiscard]] const std::string& name() const override { return name_; }

 private:
  std::string name_;
  BpeDefinition definition_;
  PieceTrie before_nfc_;
  PieceTrie after_nfc_;
};

}  // namespace

std::string Tokenizer::decode(std::span<const TokenId> tokens) const {
  std::string text;
  for (const TokenId token : tokens) text += piece(token);
  return text;
}

std::shared_ptr<const Tokenizer> byte_tokenizer() {
  Vocabulary vocabulary;
  for (TokenId byte = 0; byte < 256; ++byte) {
    vocabulary.add(byte, std::string(1, static_cast<char>(byte)));
  }
  return std::make_shared<LongestMatchTokenizer>("bytes", std::move(vocabulary));
}

std::shared_ptr<const Tokenizer> world_tokenizer() {
  static const auto tokenizer =
      load_tokenizer(*memory_source("World", {embedded::world_vocabulary(), nullptr}));
  return tokenizer;
}

std::shared_ptr<const Tokenizer> piece_tokenizer(std::string name,
                                                 std::vector<std::string> pieces) {
  std::uint64_t bytes = 0;
  for (const std::string& piece : pieces) bytes += piece.size();
  if (bytes == 0 || bytes > Vocabulary::kMaxBytes || pieces.size() > Vocabulary::kMaxSize) {
    fail(ErrorCode::BadFormat,
         "{} lists {} tokens of {} bytes in all, but a vocabulary has 1 to {} tokens and up to {} "
         "bytes. Name another with --tokenizer.",
         name, pieces.size(), bytes, Vocabulary::kMaxSize, Vocabulary::kMaxBytes);
  }
  Vocabulary vocabulary;
  for (TokenId token = 0; token < std::ssize(pieces); ++token) {
    if (!pieces[token].empty()) vocabulary.add(token, pieces[token]);
  }
  check_piece_lengths(name, vocabulary);
  return std::make_shared<LongestMatchTokenizer>(std::move(name), std::move(vocabulary));
}

std::shared_ptr<const Tokenizer> load_tokenizer(const ByteSource& source) {
  const std::string& name = source.name();
  const std::string text = read_vocabulary_file(source);
  if (is_tokenizer_json(text)) {
    BpeDefinition definition = parse_tokenizer_json(name, text);
    check_piece_lengths(name, definition.vocabulary);
    return std::make_shared<BpeTokenizer>(name, std::move(definition));
  }
  Vocabulary vocabulary = parse_vocabulary(name, text);
  check_piece_lengths(name, vocabulary);
  return std::make_shared<LongestMatchTokenizer>(name, std::move(vocabulary));
}

}  // namespace godwit
