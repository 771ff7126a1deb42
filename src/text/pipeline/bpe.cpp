#include "text/pipeline/bpe.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <queue>
#include <utility>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "text/unicode.hpp"

namespace godwit::pipeline {

void Merges::add(TokenId left, TokenId right, TokenId joined) {
  rules_.insert_or_assign(key(left, right), Rule{count_++, joined});
}

void Merges::apply(std::vector<TokenId>& word) const {
  constexpr TokenId kGone = -1;
  const std::size_t end = word.size();
  if (end < 2) return;

  // The tokens form a linked list; a pair is named by the position of its left token.
  struct Links {
    std::size_t previous;
    std::size_t next;
  };
  std::vector<Links> links(end);
  for (std::size_t at = 0; at < end; ++at) links[at] = {at == 0 ? end : at - 1, at + 1};
  const auto rule_at = [&](std::size_t at) -> const Rule* {
    if (at == end || word[at] == kGone || links[at].next == end) return nullptr;
    const auto found = rules_.find(key(word[at], word[links[at].next]));
    return found == rules_.end() ? nullptr : &found->second;
  };

  using Candidate = std::pair<std::uint32_t, std::size_t>;  // A rank and a position.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](std::size_t at) {
    if (const Rule* rule = rule_at(at)) candidates.emplace(rule->rank, at);
  };
  for (std::size_t at = 0; at < end; ++at) offer(at);

  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    const Rule* rule = rule_at(at);
    if (rule == nullptr || rule->rank != rank) continue;  // A better pair took one of its tokens.
    const std::size_t right = links[at].next;
    word[at] = rule->joined;
    word[right] = kGone;
    links[at].next = links[right].next;
    if (links[at].next != end) links[links[at].next].previous = at;
    offer(links[at].previous);
    offer(at);
  }
  std::erase(word, kGone);
}

Bpe::Bpe(const Vocabulary& spellings, Options options)
    : spellings_(spellings), options_(std::move(options)) {}

void Bpe::add_merge(std::string_view left, std::string_view right) {
  const auto id = [&](std::string_view spelling) {
    if (const std::optional<TokenId> token = find(spelling)) return *token;
    fail(ErrorCode::BadFormat, "a merge needs the missing token {}", quote(spelling));
  };
  const TokenId first = id(left);
  const TokenId second = id(right);
  right.remove_prefix(std::min(right.size(), options_.prefix.size()));
  merges_.add(first, second, id(std::string(left).append(right)));
}

void Bpe::encode(std::string_view word, std::vector<TokenId>& tokens) const {
  if (const auto whole = options_.ignore_merges ? find(word) : std::nullopt) {
    tokens.push_back(*whole);
    return;
  }
  std::vector<TokenId> parts;
  parts.reserve(word.size());
  // As in the `tokenizers` package, the last unknown token waits for a known character, even behind
  // the bytes of another.
  bool unknown_waits = false;
  std::string spelling;
  for (std::size_t at = 0; at < word.size();) {
    const std::size_t length = first_character(word.substr(at)).length;
    spelling.assign(at > 0 ? std::string_view(options_.prefix) : "").append(word, at, length);
    at += length;
    if (at == word.size()) spelling += options_.suffix;

    if (const std::optional<TokenId> token = find(spelling)) {
      if (std::exchange(unknown_waits, false)) parts.push_back(unknown_token());
      parts.push_back(*token);
    } else if (!(options_.byte_fallback && append_bytes(spelling, parts))) {
      if (unknown_waits && !options_.fuse_unknown) parts.push_back(unknown_token());
      unknown_waits = !options_.unknown.empty();
    }
  }
  if (unknown_waits) parts.push_back(unknown_token());
  merges_.apply(parts);
  tokens.insert(tokens.end(), parts.begin(), parts.end());
}

std::optional<TokenId> Bpe::find(std::string_view spelling) const {
  const PieceTrie::Match match = spellings_.longest_prefix(spelling);
  if (spelling.empty() || match.length < spelling.size()) return std::nullopt;
  return match.token;
}

bool Bpe::append_bytes(std::string_view bytes, std::vector<TokenId>& tokens) const {
  const std::size_t before = tokens.size();
  for (const char byte : bytes) {
    const auto token = find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)));
    if (!token) {
      tokens.resize(before);
      return false;
    }
    tokens.push_back(*token);
  }
  return true;
}

TokenId Bpe::unknown_token() const {
  if (const std::optional<TokenId> token = find(options_.unknown)) return *token;
  fail(ErrorCode::InvalidArgument,
       "the text has a character that the tokenizer lacks, and its unk_token {} is not in its "
       "vocabulary. Remove that character.",
       quote(options_.unknown));
}

}  // namespace godwit::pipeline
