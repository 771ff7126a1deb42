#include "text/tokenizer.hpp"

#include <utility>

#include <embedded/world_vocabulary.hpp>

#include "base/error.hpp"
#include "text/piece_trie.hpp"
#include "text/pipeline/tokenizer_json.hpp"
#include "text/vocabulary.hpp"

namespace godwit {
namespace {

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

  [[nodiscard]] bool takes_longest_match() const override { return true; }

  [[nodiscard]] const std::string& name() const override { return name_; }

 private:
  std::string name_;
  Vocabulary vocabulary_;
  PieceTrie trie_;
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
  if (pipeline::is_tokenizer_json(text)) return pipeline::load_tokenizer_json(name, text);
  Vocabulary vocabulary = parse_vocabulary(name, text);
  check_piece_lengths(name, vocabulary);
  return std::make_shared<LongestMatchTokenizer>(name, std::move(vocabulary));
}

}  // namespace godwit
