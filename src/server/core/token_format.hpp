#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "godwit/events.hpp"
#include "godwit/model.hpp"
#include "godwit/request.hpp"
#include "server/core/json_text.hpp"
#include "text/tokenizer.hpp"

namespace godwit::server {

/// Converts tokens to and from the text that clients use. It does not keep the model's
/// weights alive.
class TokenFormat {
 public:
  static constexpr std::string_view kEndOfText = "<|endoftext|>";

  explicit TokenFormat(const Model& model);

  [[nodiscard]] bool has_end_of_text() const { return tokenizer_->end_of_text().has_value(); }
  [[nodiscard]] bool ends_text(TokenId token) const { return tokenizer_->end_of_text() == token; }

  // In these three, kEndOfText stands for the end-of-text token.
  [[nodiscard]] Tokens encode(std::string_view text) const;
  [[nodiscard]] std::string_view bytes(TokenId token) const;
  [[nodiscard]] std::string decode(std::span<const TokenId> tokens) const;
  /// As decode(), less any space that the tokenizer adds to a document.
  [[nodiscard]] std::string decode_documents(std::span<const TokenId> tokens) const;

  /// The token's text, or a form such as "bytes:\xe9\xbe" if it is not whole characters.
  [[nodiscard]] std::string name(TokenId token) const;
  /// The log-probabilities of a chat or a response.
  [[nodiscard]] JsonText describe(std::span<const ScoredToken> tokens) const;

 private:
  std::shared_ptr<const Tokenizer> tokenizer_;
};

}  // namespace godwit::server
