#include "text/bpe.hpp"

#include <cstddef>
#include <functional>
#include <queue>
#include <utility>

namespace godwit {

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

}  // namespace godwit
