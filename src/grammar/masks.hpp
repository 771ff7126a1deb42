#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "grammar/parser.hpp"
#include "grammar/token_index.hpp"

namespace godwit::grammar {

/// A parser, and the tokens that may follow each of its states. For one thread at a time.
class Masks {
 public:
  /// `index` outlives it.
  Masks(std::shared_ptr<const Network> network, const TokenIndex& index)
      : parser_(std::move(network)), index_(index) {}

  Parser& parser() { return parser_; }

  /// With `may_end`, the end of text is among them wherever the text is a sentence.
  TokenMask compute(StateId state, bool may_end);
  /// As compute(), but cached for all states that no token distinguishes. `may_end` must be the
  /// same in every call.
  std::shared_ptr<const TokenMask> cached(StateId state, bool may_end);

  [[nodiscard]] std::size_t memory() const;

 private:
  /// If exactly the plain texts up to some length may follow, that length.
  std::optional<int> plain_room(StateId state);
  /// If all the ways to finish a plain character lead to one state, that state.
  std::optional<StateId> after_plain(StateId state, int plain_state);

  Parser parser_;
  const TokenIndex& index_;
  std::unordered_map<StateId, std::optional<StateId>> after_plain_;
  std::unordered_map<StateId, std::shared_ptr<const TokenMask>> by_state_;
  /// Many states have equal masks, such as those of a string with a limit on its length.
  std::unordered_map<std::string_view, std::shared_ptr<const TokenMask>> by_content_;
};

}  // namespace godwit::grammar
