#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "grammar/expression.hpp"
#include "grammar/limits.hpp"

namespace godwit::grammar {

/// A DFA, for what an expression cannot say: the intersection or the complement of languages. It
/// starts at state 0.
struct Dfa {
  struct Edge {
    SymbolSet symbols;
    std::uint32_t target = 0;
  };
  struct State {
    bool accepts = false;
    std::vector<Edge> edges;
  };

  std::vector<State> states;

  [[nodiscard]] bool matches(std::u32string_view text) const;
  /// Whether it matches no text. Every state must be reachable.
  [[nodiscard]] bool empty() const { return std::ranges::none_of(states, &State::accepts); }
};

/// Throws InvalidArgument if `count` is above kMostStates.
void check_state_count(std::size_t count);

/// Builds the states reachable from `start`. `visit(key, edge)` calls `edge(symbols, next_key)` for
/// each transition, and returns whether the state accepts.
template <class Key, class Visit>
Dfa explore(Key start, Budget& budget, const Visit& visit) {
  constexpr std::size_t kEdgeSteps = 16;
  std::map<Key, std::uint32_t> numbers;
  std::vector<const Key*> keys{&numbers.emplace(std::move(start), 0).first->first};
  Dfa dfa;
  while (dfa.states.size() < keys.size()) {
    std::map<std::uint32_t, std::vector<SymbolSet::Range>> ways;
    Dfa::State state;
    state.accepts = visit(*keys[dfa.states.size()], [&](const SymbolSet& symbols, Key next) {
      budget.spend(1 + symbols.ranges().size());
      if (symbols.empty()) return;
      budget.spend(kEdgeSteps);
      const auto [entry, added] = numbers.try_emplace(std::move(next), keys.size());
      if (added) keys.push_back(&entry->first);
      auto& ranges = ways[entry->second];
      ranges.insert(ranges.end(), symbols.ranges().begin(), symbols.ranges().end());
    });
    for (auto& [target, ranges] : ways) state.edges.push_back({SymbolSet(ranges), target});
    dfa.states.push_back(std::move(state));
    check_state_count(keys.size());
  }
  return dfa;
}

/// The expressions given to these call no rule.
Dfa determinize(const Expr& expression, Budget& budget);
/// The non-empty matching texts that have no shorter non-empty matching prefix.
Dfa first_matches(const Expr& expression, Budget& budget);
/// The non-empty byte strings that contain no match.
Dfa without_match(const Expr& bytes, Budget& budget);

Dfa intersect(const Dfa& a, const Dfa& b, Budget& budget);
/// The complement with respect to all texts of characters.
Dfa complement(Dfa dfa);
/// Every run of the bytes of `text`, the empty one included.
Dfa substrings(std::string_view text);

}  // namespace godwit::grammar
