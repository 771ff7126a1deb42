#include "grammar/dfa.hpp"

#include <algorithm>
#include <deque>
#include <utility>

namespace godwit::grammar {
namespace {

using Kind = Expression::Kind;
using Nodes = std::vector<std::uint32_t>;

/// A Thompson NFA, with every counted repetition unrolled.
class Nfa {
 public:
  Nfa(const Expr& expression, Budget& budget) : budget_(budget) {
    entry_ = compile(*expression, add({}));
  }

  /// With `stop_at_match`, the empty text does not match, and nothing follows a match.
  Dfa determinize(bool stop_at_match) { return determinize(entry_, stop_at_match); }

 private:
  Dfa determinize(std::uint32_t entry, bool stop_at_match) {
    seen_.resize(nodes_.size());
    Nodes start = closure({entry});
    if (stop_at_match) std::erase(start, kMatch);
    return explore(std::move(start), budget_, [&](const Nodes& here, const auto& edge) {
      const bool matches = !here.empty() && here[0] == kMatch;
      if (matches && stop_at_match) return true;
      for (auto& [symbols, next] : partition(here)) edge(symbols, closure(std::move(next)));
      return matches;
    });
  }

  static constexpr std::uint32_t kMatch = 0;

  /// It reads one of `symbols`, or nothing if that is null, and goes to any of `next`.
  struct Node {
    const SymbolSet* symbols = nullptr;
    Nodes next;
  };

  std::uint32_t add(Node node) {
    budget_.spend(kMostCompileSteps / kMostNodes);
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  std::uint32_t compile(const Expression& expression, std::uint32_t next) {
    budget_.spend(1);
    if (expression.kind == Kind::Symbols) return add({&expression.symbols, {next}});
    if (expression.kind == Kind::Repeat) return compile_repeat(expression, next);
    if (expression.kind >= Kind::Ahead) return compile_assertion(expression, next);
    if (expression.kind == Kind::Choice) {
      Nodes options;
      for (const Expr& part : expression.parts) options.push_back(compile(*part, next));
      return add({nullptr, std::move(options)});
    }
    for (std::size_t i = expression.parts.size(); i-- > 0;) {
      next = compile(*expression.parts[i], next);
    }
    return next;
  }

  /// All that follows is compiled already, so it can be intersected with the condition.
  std::uint32_t compile_assertion(const Expression& assertion, std::uint32_t next) {
    const Expr rest = assertion.kind == Kind::TextEnd ? sequence({}) : assertion.parts[0];
    Dfa condition = Nfa(rest, budget_).determinize(false);
    if (assertion.kind == Kind::NotAhead) condition = complement(std::move(condition));
    const Dfa& both =
        embedded_.emplace_back(intersect(condition, determinize(next, false), budget_));
    const auto first = static_cast<std::uint32_t>(nodes_.size());
    for (const Dfa::State& state : both.states)
      add({nullptr, Nodes(state.accepts ? 1 : 0, kMatch)});
    for (std::size_t i = 0; i < both.states.size(); ++i) {
      for (const Dfa::Edge& edge : both.states[i].edges) {
        const std::uint32_t reader = add({&edge.symbols, {first + edge.target}});
        nodes_[first + i].next.push_back(reader);
      }
    }
    return first;
  }

  std::uint32_t compile_repeat(const Expression& repeat, std::uint32_t exit) {
    const Expression& part = *repeat.parts[0];
    std::uint32_t next = exit;
    if (repeat.most == kUnbounded) {
      next = add({});
      const std::uint32_t body = compile(part, next);
      nodes_[next].next = {body, exit};
    } else {
      for (auto i = repeat.least; i < repeat.most; ++i) {
        next = add({nullptr, {compile(part, next), exit}});
      }
    }
    for (std::uint32_t i = 0; i < repeat.least; ++i) next = compile(part, next);
    return next;
  }

  /// The epsilon closure: the nodes that read or match, among those reached without reading.
  /// Sorted.
  Nodes closure(Nodes pending) {
    ++visit_;
    Nodes found;
    while (!pending.empty()) {
      const std::uint32_t id = pending.back();
      pending.pop_back();
      budget_.spend(2);
      if (std::exchange(seen_[id], visit_) == visit_) continue;
      if (id == kMatch || nodes_[id].symbols) {
        found.push_back(id);
      } else {
        pending.insert(pending.end(), nodes_[id].next.begin(), nodes_[id].next.end());
      }
    }
    std::ranges::sort(found);
    return found;
  }

  /// Groups the symbols by the nodes that they lead to.
  std::vector<std::pair<SymbolSet, Nodes>> partition(const Nodes& here) {
    // At each of these symbols, a node begins or ceases to read.
    std::vector<std::pair<Symbol, std::uint32_t>> changes;
    for (const std::uint32_t id : here) {
      if (id == kMatch) continue;
      budget_.spend(8 * nodes_[id].symbols->ranges().size());
      for (const auto range : nodes_[id].symbols->ranges()) {
        changes.emplace_back(range.first, id);
        changes.emplace_back(range.last + 1, id);
      }
    }
    std::ranges::sort(changes);

    std::map<Nodes, std::vector<SymbolSet::Range>> groups;
    Nodes reading;
    for (std::size_t i = 0; i + 1 < changes.size(); ++i) {
      const auto [symbol, id] = changes[i];
      const auto place = std::ranges::lower_bound(reading, id);
      if (place != reading.end() && *place == id) {
        reading.erase(place);
      } else {
        reading.insert(place, id);
      }
      budget_.spend(reading.size() / 64);
      if (reading.empty() || changes[i + 1].first == symbol) continue;
      budget_.spend(reading.size());
      groups[reading].push_back({symbol, changes[i + 1].first - 1});
    }

    std::vector<std::pair<SymbolSet, Nodes>> ways;
    for (const auto& [readers, ranges] : groups) {
      Nodes& next = ways.emplace_back(SymbolSet(ranges), Nodes()).second;
      for (const std::uint32_t id : readers) next.push_back(nodes_[id].next[0]);
    }
    return ways;
  }

  Budget& budget_;
  std::vector<Node> nodes_;
  std::deque<Dfa> embedded_;  ///< Nodes point to their symbols.
  std::uint32_t entry_ = 0;
  std::vector<std::uint32_t> seen_;
  std::uint32_t visit_ = 0;
};

}  // namespace

bool Dfa::matches(std::u32string_view text) const {
  const State* state = states.data();
  for (const char32_t symbol : text) {
    const auto edge = std::ranges::find_if(
        state->edges, [&](const Edge& each) { return each.symbols.contains(symbol); });
    if (edge == state->edges.end()) return false;
    state = &states[edge->target];
  }
  return state->accepts;
}

void check_state_count(std::size_t count) {
  if (count <= kMostStates) return;
  fail(ErrorCode::InvalidArgument,
       "The grammar needs an automaton of more than {} states, which is the limit. Use a simpler "
       "pattern or smaller counts.",
       kMostStates);
}

Dfa determinize(const Expr& expression, Budget& budget) {
  if (!expression->needs_automaton()) return Nfa(expression, budget).determinize(false);
  Dfa second = determinize(expression->parts[1], budget);
  if (expression->kind == Kind::Except) second = complement(std::move(second));
  return intersect(determinize(expression->parts[0], budget), second, budget);
}

Dfa first_matches(const Expr& expression, Budget& budget) {
  return Nfa(expression, budget).determinize(true);
}

Dfa without_match(const Expr& bytes, Budget& budget) {
  Dfa dfa = first_matches(sequence({repeat(one_of(SymbolSet::bytes()), 0), bytes}), budget);
  for (Dfa::State& state : dfa.states) state.accepts = !state.accepts;
  // The start may be reached again, and then accepts, so the empty text needs a state of its own.
  const auto again = static_cast<std::uint32_t>(dfa.states.size());
  for (Dfa::State& state : dfa.states) {
    for (Dfa::Edge& edge : state.edges) edge.target = edge.target == 0 ? again : edge.target;
  }
  dfa.states.push_back(dfa.states[0]);
  dfa.states[0].accepts = false;
  return dfa;
}

Dfa intersect(const Dfa& a, const Dfa& b, Budget& budget) {
  using Pair = std::pair<std::uint32_t, std::uint32_t>;
  return explore(Pair(), budget, [&](Pair here, const auto& edge) {
    const Dfa::State& left = a.states[here.first];
    const Dfa::State& right = b.states[here.second];
    for (const Dfa::Edge& x : left.edges) {
      for (const Dfa::Edge& y : right.edges) edge(x.symbols & y.symbols, {x.target, y.target});
    }
    return left.accepts && right.accepts;
  });
}

Dfa complement(Dfa dfa) {
  const auto sink = static_cast<std::uint32_t>(dfa.states.size());
  dfa.states.emplace_back();
  for (Dfa::State& state : dfa.states) {
    state.accepts = !state.accepts;
    std::vector<SymbolSet::Range> used;
    for (const Dfa::Edge& edge : state.edges) {
      used.insert(used.end(), edge.symbols.ranges().begin(), edge.symbols.ranges().end());
    }
    state.edges.push_back({SymbolSet::characters() - SymbolSet(std::move(used)), sink});
  }
  return dfa;
}

Dfa substrings(std::string_view text) {
  // A suffix automaton, built a byte at a time (Blumer and others, 1985).
  struct State {
    std::size_t longest = 0;
    int suffix = -1;
    std::map<unsigned char, int> next;
  };
  std::vector<State> states(1);
  int whole = 0;
  for (const unsigned char byte : text) {
    const int added = static_cast<int>(states.size());
    states.push_back({states[whole].longest + 1, 0});
    int at = std::exchange(whole, added);
    while (at >= 0 && states[at].next.try_emplace(byte, added).second) at = states[at].suffix;
    if (at >= 0) {
      const int known = states[at].next[byte];
      if (states[known].longest == states[at].longest + 1) {
        states[added].suffix = known;
      } else {
        const int copy = added + 1;
        states.push_back({states[at].longest + 1, states[known].suffix, states[known].next});
        for (; at >= 0 && states[at].next[byte] == known; at = states[at].suffix) {
          states[at].next[byte] = copy;
        }
        states[known].suffix = states[added].suffix = copy;
      }
    }
    check_state_count(states.size());
  }

  Dfa dfa;
  for (const State& state : states) {
    auto& edges = dfa.states.emplace_back(Dfa::State{.accepts = true}).edges;
    for (const auto& [byte, next] : state.next) {
      edges.push_back({SymbolSet::of(byte), static_cast<std::uint32_t>(next)});
    }
  }
  return dfa;
}

}  // namespace godwit::grammar
