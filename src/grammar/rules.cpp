#include "grammar/rules.hpp"

#include "grammar/spelling.hpp"

namespace godwit::grammar {
RuleId Rules::declare() {
  constexpr std::size_t kRuleSteps = 30;
  static const Expr nothing = choice({});
  budget_.spend(kRuleSteps);
  bodies_.push_back(nothing);
  return bodies_.size() - 1;
}

Expr Rules::share(Expr body) {
  const RuleId rule = declare();
  define(rule, std::move(body));
  return call(rule);
}

Expr Rules::write(const SymbolSet& symbols, Writing writing) {
  budget_.spend(4 + symbols.ranges().size());
  if (symbols.empty()) return choice({});
  Expr& bytes = written_[writing][symbols];
  if (bytes) return bytes;
  if (writing == Writing::Bytes) return bytes = one_of(symbols);
  budget_.spend(spelling_steps(symbols));
  bytes = writing == Writing::Utf8 ? utf8_spelling(symbols) : json_spelling(symbols);
  if (bytes->kind != Expression::Kind::Symbols) bytes = share(bytes);
  return bytes;
}

Expr Rules::write(const Expr& text, Writing writing) {
  if (text->needs_automaton()) return write(determinize(text, budget_), writing);
  return respell(text, [&](const SymbolSet& symbols) { return write(symbols, writing); });
}

Expr Rules::write(const Dfa& text, Writing writing) {
  // A rule for each state, which ends by calling the next. Such calls cost the parser no depth.
  const auto first = static_cast<RuleId>(bodies_.size());
  for (std::size_t i = 0; i < text.states.size(); ++i) declare();
  RuleId rule = first;
  for (const Dfa::State& state : text.states) {
    std::vector<Expr> options;
    if (state.accepts) options.push_back(sequence({}));
    for (const Dfa::Edge& edge : state.edges) {
      options.push_back(sequence({write(edge.symbols, writing), call(first + edge.target)}));
    }
    define(rule++, choice(std::move(options)));
  }
  return call(first);
}

}  // namespace godwit::grammar
