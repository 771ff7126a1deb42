#pragma once

#include <map>
#include <vector>

#include "grammar/dfa.hpp"
#include "grammar/expression.hpp"
#include "grammar/limits.hpp"

namespace godwit::grammar {

/// How characters are written as bytes.
enum class Writing { Bytes, Utf8, JsonString };

/// A context-free grammar over bytes, while front ends add to it.
class Rules {
 public:
  /// A rule that has no text until it is defined.
  RuleId declare();
  void define(RuleId rule, Expr body) { bodies_[rule] = std::move(body); }
  /// A call of a new rule. However often it is used, `body` is compiled once.
  Expr share(Expr body);

  /// The bytes of the texts of an expression or an automaton over characters.
  Expr write(const Expr& text, Writing writing);
  Expr write(const Dfa& text, Writing writing);

  [[nodiscard]] const std::vector<Expr>& bodies() const { return bodies_; }
  /// For all the work of compiling this grammar.
  Budget& budget() { return budget_; }

 private:
  Expr write(const SymbolSet& symbols, Writing writing);

  std::vector<Expr> bodies_;
  std::map<Writing, std::map<SymbolSet, Expr>> written_;
  Budget budget_{kMostCompileSteps, "to compile"};
};

}  // namespace godwit::grammar
