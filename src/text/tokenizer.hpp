#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.hpp"
#include "base/integer.hpp"

namespace godwit {

/// Turns bytes into token ids and back. Safe to use from several threads.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// The text need not be UTF-8. Throws InvalidArgument at a byte that the vocabulary cannot spell.
  [[nodiscard]] virtual std::vector<TokenId> encode(std::string_view text) const = 0;

  /// Encodes a text that follows other text, so without the leading space that some tokenizers add.
  [[nodiscard]] virtual std::vector<TokenId> encode_continuation(std::string_view text) const {
    return encode(text);
  }

  /// A token's bytes, which may begin or end inside a character. Empty for an id that has none,
  /// such as any outside the vocabulary. Valid while the tokenizer lives.
  [[nodiscard]] virtual std::string_view piece(TokenId token) const = 0;

  /// The highest id plus one. A model may have more rows than this.
  [[nodiscard]] virtual int size() const = 0;

  /// The token that ends a document.
  [[nodiscard]] virtual std::optional<TokenId> end_of_text() const = 0;

  /// Whether encode() only ever takes the longest piece that fits, so that the pieces define it.
  [[nodiscard]] virtual bool takes_longest_match() const = 0;

  /// "bytes", "World", or the name of the file that it came from.
  [[nodiscard]] virtual const std::string& name() const = 0;

  /// The tokens' pieces, joined, less any space that the tokenizer adds at an end of a whole text.
  /// Utf8Stream makes valid text of them.
  [[nodiscard]] virtual std::string decode(std::span<const TokenId> tokens) const;
};

/// A token's id is its byte, and 0 also ends a document.
std::shared_ptr<const Tokenizer> byte_tokenizer();

/// The tokenizer of the World and G1 models, whose vocabulary is part of the program. It is built
/// on the first call and then shared.
std::shared_ptr<const Tokenizer> world_tokenizer();

/// Takes the longest match among `pieces`, the bytes of each id; an empty one is an unused id. Id 0
/// ends a document, unless it spells text. Throws BadFormat for no pieces, or too many.
std::shared_ptr<const Tokenizer> piece_tokenizer(std::string name, std::vector<std::string> pieces);

/// Reads one of these, told apart by content:
/// - A vocabulary in either form of World's, .txt or .json. Id 0 ends a document, unless the file
///   uses it for text.
/// - A Hugging Face tokenizer.json of BPE, which gives the ids of the `tokenizers` package without
///   those that its post-processor adds.
/// - A tokenizer.json that holds a vocabulary such as World's, as a WordPiece or RwkvTrie model.
///
/// Throws BadFormat naming the fault, and Unsupported for any other kind of tokenizer.json.
std::shared_ptr<const Tokenizer> load_tokenizer(const ByteSource& source);

}  // namespace godwit
