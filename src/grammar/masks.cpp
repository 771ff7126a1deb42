#include "grammar/masks.hpp"

namespace godwit::grammar {

std::optional<StateId> Masks::after_plain(StateId state, int plain_state) {
  std::optional<StateId> common;
  for (const PlainEdge edge : plain_edges(plain_state)) {
    std::optional<StateId> previous;
    for (int byte = edge.first; byte <= edge.last; ++byte) {
      const StateId next = parser_.next(state, static_cast<std::uint8_t>(byte));
      if (next == previous) continue;
      previous = next;
      const bool settled = edge.target == 0 || next == Parser::kDead;
      const std::optional<StateId> end = settled ? next : after_plain(next, edge.target);
      if (!end || (common && end != common)) return std::nullopt;
      common = end;
    }
  }
  return common;
}

std::optional<int> Masks::plain_room(StateId state) {
  for (int length = 0; length < TokenIndex::kLongestPlain; ++length) {
    auto known = after_plain_.find(state);
    if (known == after_plain_.end())
      known = after_plain_.emplace(state, after_plain(state, 0)).first;
    const std::optional<StateId> next = known->second;
    if (!next) return std::nullopt;
    if (next == Parser::kDead) return length;
    if (next == state) break;
    state = *next;
  }
  return TokenIndex::kLongestPlain;
}

TokenMask Masks::compute(StateId state, bool may_end) {
  const std::optional<int> room = plain_room(state);
  TokenMask mask = index_.plain_up_to(room.value_or(0));
  if (!room) index_.plain().allow_readable(parser_, state, mask);
  index_.others().allow_readable(parser_, state, mask);
  const std::optional<TokenId> end = index_.tokenizer().end_of_text();
  if (may_end && end && parser_.complete(state)) allow(*end, mask);
  return mask;
}

std::shared_ptr<const TokenMask> Masks::cached(StateId state, bool may_end) {
  std::shared_ptr<const TokenMask>& known = by_state_[state];
  if (known) return known;
  const StateId stand_in = parser_.stand_in(state, index_.longest());
  std::shared_ptr<const TokenMask>& shared = by_state_[stand_in];
  if (!shared) {
    const auto mask = std::make_shared<const TokenMask>(compute(stand_in, may_end));
    const std::string_view content(reinterpret_cast<const char*>(mask->data()),
                                   std::span(*mask).size_bytes());
    shared = by_content_.try_emplace(content, mask).first->second;
  }
  return known = shared;
}

std::size_t Masks::memory() const {
  constexpr std::size_t kEntryBytes = 64;
  const std::size_t mask_bytes = std::span(index_.plain_up_to(0)).size_bytes();
  return parser_.memory() + (after_plain_.size() + by_state_.size()) * kEntryBytes +
         by_content_.size() * (mask_bytes + 2 * kEntryBytes);
}

}  // namespace godwit::grammar
