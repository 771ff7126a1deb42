#include "grammar/token_index.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace godwit::grammar {
namespace {

/// In characters; nothing if the piece is not plain.
std::optional<int> plain_length(std::string_view piece) {
  int state = 0;
  int length = 0;
  for (const std::uint8_t byte : piece) {
    const std::span<const PlainEdge> edges = plain_edges(state);
    const auto edge = std::ranges::find_if(
        edges, [&](PlainEdge each) { return each.first <= byte && byte <= each.last; });
    if (edge == edges.end()) return std::nullopt;
    state = edge->target;
    if (state == 0) ++length;
  }
  if (state != 0 || length > TokenIndex::kLongestPlain) return std::nullopt;
  return length;
}

}  // namespace

std::span<const PlainEdge> plain_edges(int state) {
  // States 1 to 3 lack so many bytes. The later ones keep out overlong forms, surrogates and what
  // lies above U+10FFFF.
  // clang-format off
  static constexpr std::array<PlainEdge, 11> kFirst{{
      {0x20, 0x21, 0}, {0x23, 0x5B, 0}, {0x5D, 0x7F, 0}, {0xC2, 0xDF, 1},
      {0xE0, 0xE0, 4}, {0xE1, 0xEC, 2}, {0xED, 0xED, 5}, {0xEE, 0xEF, 2},
      {0xF0, 0xF0, 6}, {0xF1, 0xF3, 3}, {0xF4, 0xF4, 7}}};
  static constexpr std::array<PlainEdge, 7> kLater{{
      {0x80, 0xBF, 0}, {0x80, 0xBF, 1}, {0x80, 0xBF, 2},
      {0xA0, 0xBF, 1}, {0x80, 0x9F, 1}, {0x90, 0xBF, 2}, {0x80, 0x8F, 2}}};
  // clang-format on
  if (state == 0) return kFirst;
  return {&kLater[state - 1], 1};
}

TokenTrie::TokenTrie(const Tokenizer& tokenizer, std::span<const TokenId> tokens) {
  std::vector<std::pair<std::string_view, TokenId>> pieces;
  pieces.reserve(tokens.size());
  for (const TokenId token : tokens) pieces.emplace_back(tokenizer.piece(token), token);
  std::ranges::sort(pieces);

  std::vector<std::uint32_t> path;
  const auto leave = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].end = nodes_.size();
  };
  std::string_view previous;
  for (const auto& [piece, token] : pieces) {
    const std::size_t common = std::ranges::mismatch(piece, previous).in1 - piece.begin();
    // A second token with the same bytes gets a last node of its own.
    leave(std::min(common, piece.size() - 1));
    while (path.size() < piece.size()) {
      const auto depth = static_cast<std::uint32_t>(path.size());
      path.push_back(nodes_.size());
      nodes_.push_back({.depth = depth, .byte = static_cast<std::uint8_t>(piece[depth])});
    }
    nodes_.back().token = token;
    longest_ = std::max(longest_, piece.size());
    previous = piece;
  }
  leave(0);
}

void TokenTrie::allow_readable(Parser& parser, StateId state, TokenMask& mask) const {
  std::vector<StateId> path(longest_ + 1, state);
  for (std::size_t at = 0; at < nodes_.size();) {
    const Node& node = nodes_[at];
    const StateId next = parser.next(path[node.depth], node.byte);
    if (next == Parser::kDead) {
      at = node.end;
      continue;
    }
    path[node.depth + 1] = next;
    if (node.token != kNoToken) allow(node.token, mask);
    ++at;
  }
}

TokenIndex::TokenIndex(std::shared_ptr<const Tokenizer> tokenizer)
    : tokenizer_(std::move(tokenizer)),
      plain_masks_(kLongestPlain + 1, TokenMask(ceil_div(tokenizer_->size(), 32))) {
  std::vector<TokenId> plain;
  std::vector<TokenId> others;
  for (TokenId token = 0; token < tokenizer_->size(); ++token) {
    const std::string_view piece = tokenizer_->piece(token);
    if (piece.empty() || token == tokenizer_->end_of_text()) continue;
    const std::optional<int> length = plain_length(piece);
    (length ? plain : others).push_back(token);
    if (!length) continue;
    for (int most = *length; most <= kLongestPlain; ++most) allow(token, plain_masks_[most]);
  }
  plain_ = TokenTrie(*tokenizer_, plain);
  others_ = TokenTrie(*tokenizer_, others);
}

}  // namespace godwit::grammar
