#include "text/end_token.hpp"

#include <algorithm>

namespace godwit {
namespace {

class TokenizerWithEnd final : public Tokenizer {
 public:
  TokenizerWithEnd(std::shared_ptr<const Tokenizer> inner, TokenId end)
      : inner_(std::move(inner)), end_(end) {}

  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const override {
    return inner_->encode(text);
  }
  [[nodiscard]] std::vector<TokenId> encode_continuation(std::string_view text) const override {
    return inner_->encode_continuation(text);
  }
  [[nodiscard]] std::string decode(std::span<const TokenId> tokens) const override {
    return inner_->decode(tokens);
  }
  [[nodiscard]] bool takes_longest_match() const override { return inner_->takes_longest_match(); }
  [[nodiscard]] std::string_view piece(TokenId token) const override {
    return inner_->piece(token);
  }
  [[nodiscard]] int size() const override { return inner_->size(); }
  [[nodiscard]] std::optional<TokenId> end_of_text() const override { return end_; }
  [[nodiscard]] const std::string& name() const override { return inner_->name(); }

 private:
  std::shared_ptr<const Tokenizer> inner_;
  TokenId end_;
};

}  // namespace

std::shared_ptr<const Tokenizer> with_end_token(std::shared_ptr<const Tokenizer> tokenizer,
                                                std::optional<TokenId> token) {
  if (!token || token == tokenizer->end_of_text()) return tokenizer;
  return std::make_shared<TokenizerWithEnd>(std::move(tokenizer), *token);
}

std::vector<TokenId> spell_out_end_tokens(const Tokenizer& tokenizer, std::vector<TokenId> tokens) {
  const std::optional<TokenId> end = tokenizer.end_of_text();
  if (tokenizer.takes_longest_match() || !end || std::ranges::count(tokens, *end) == 0)
    return tokens;
  const std::string_view spelling = tokenizer.piece(*end);
  if (spelling.size() < 2) return tokens;
  // Neither part is the special token.
  const std::vector<TokenId> head = tokenizer.encode_continuation(spelling.substr(0, 1));
  const std::vector<TokenId> rest = tokenizer.encode_continuation(spelling.substr(1));
  std::vector<TokenId> spelled;
  for (const TokenId token : tokens) {
    if (token == *end) {
      spelled.insert(spelled.end(), head.begin(), head.end());
      spelled.insert(spelled.end(), rest.begin(), rest.end());
    } else {
      spelled.push_back(token);
    }
  }
  return spelled;
}

}  // namespace godwit
