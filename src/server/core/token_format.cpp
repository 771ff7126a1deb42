#include "server/core/token_format.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "api/model_parts.hpp"
#include "text/utf8_stream.hpp"

namespace godwit::server {

TokenFormat::TokenFormat(const Model& model) : tokenizer_(model.parts().tokenizer) {}

Tokens TokenFormat::encode(std::string_view text) const {
  Tokens tokens;
  while (true) {
    const std::size_t mark = has_end_of_text() ? text.find(kEndOfText) : std::string_view::npos;
    const Tokens part = tokenizer_->encode(text.substr(0, mark));
    tokens.insert(tokens.end(), part.begin(), part.end());
    if (mark == std::string_view::npos) return tokens;
    tokens.push_back(*tokenizer_->end_of_text());
    text.remove_prefix(mark + kEndOfText.size());
  }
}

std::string_view TokenFormat::bytes(TokenId token) const {
  return ends_text(token) ? kEndOfText : tokenizer_->piece(token);
}

std::string TokenFormat::decode(std::span<const TokenId> tokens) const {
  Utf8Stream stream;
  std::string text;
  for (const TokenId token : tokens) text += stream.push(bytes(token));
  return text + stream.finish();
}

std::string TokenFormat::decode_documents(std::span<const TokenId> tokens) const {
  std::string text;
  while (true) {
    const auto end = std::ranges::find(tokens, tokenizer_->end_of_text().value_or(-1));
    text += tokenizer_->decode({tokens.begin(), end});
    if (end == tokens.end()) break;
    text += kEndOfText;
    tokens = {end + 1, tokens.end()};
  }
  Utf8Stream stream;
  text = stream.push(text);
  return text + stream.finish();
}

std::string TokenFormat::name(TokenId token) const {
  const std::string_view piece = bytes(token);
  if (piece.empty()) return fmt::format("token_id:{}", token);
  if (decode({&token, 1}) == piece) return std::string(piece);
  std::string name = "bytes:";
  for (const char byte : piece) name += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return name;
}

JsonText TokenFormat::describe(std::span<const ScoredToken> tokens) const {
  const auto describe_one = [this](TokenId token, float log_prob) {
    Items values;
    for (const char byte : bytes(token)) values.emplace_back(static_cast<unsigned char>(byte));
    return Members{{"token", name(token)}, {"logprob", log_prob}, {"bytes", values}};
  };
  Items entries;
  for (const ScoredToken& token : tokens) {
    Items top;
    for (const Alternative& other : token.alternatives)
      top.emplace_back(describe_one(other.token, other.log_prob));
    Members entry = describe_one(token.token, token.log_prob);
    entry.emplace_back("top_logprobs", top);
    entries.emplace_back(entry);
  }
  return entries;
}

}  // namespace godwit::server
