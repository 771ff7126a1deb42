#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "grammar/symbol_set.hpp"

namespace godwit::grammar {

using RuleId = std::uint32_t;

inline constexpr std::uint32_t kUnbounded = std::numeric_limits<std::uint32_t>::max();

struct Expression;
/// Immutable, so that expressions can share their parts.
using Expr = std::shared_ptr<const Expression>;

/// What every front end produces. Its symbols are code points or bytes; a rule's are bytes.
struct Expression {
  enum class Kind {
    Symbols,   ///< One of `symbols`.
    Sequence,  ///< All of `parts`.
    Choice,    ///< One of `parts`.
    Repeat,    ///< From `least` to `most` of its one part.
    Rule,      ///< A text of `rule`; if `least` is 1, not the empty one.
    /// The first of `parts`, intersected with the second or with its complement. These occur only
    /// at the top of an expression over characters, and in each other's first part.
    Both,
    Except,
    /// The rest of the text is, or is not, its one part. These and TextEnd occur only below Both or
    /// Except, and in no repetition without a bound.
    Ahead,
    NotAhead,
    TextEnd,
    TextStart,  ///< It exists only while a regex is parsed.
  };

  Kind kind = Kind::Sequence;
  SymbolSet symbols;
  std::vector<Expr> parts;
  std::uint32_t least = 0;
  std::uint32_t most = 0;
  RuleId rule = 0;

  [[nodiscard]] bool needs_automaton() const { return kind == Kind::Both || kind == Kind::Except; }
};

Expr one_of(SymbolSet symbols);
/// Each byte of `text` is one symbol.
Expr literal(std::string_view text);
/// With no parts, the empty text.
Expr sequence(std::vector<Expr> parts);
/// With no parts, no text at all.
Expr choice(std::vector<Expr> parts);
Expr repeat(Expr part, std::uint32_t least, std::uint32_t most = kUnbounded);
inline Expr maybe(Expr part) { return repeat(std::move(part), 0, 1); }
Expr call(RuleId rule);
Expr call_nonempty(RuleId rule);

/// Gives the text that stands for any one symbol of a set.
using Spelling = std::function<Expr(const SymbolSet&)>;

Expr respell(const Expr& expression, const Spelling& spelling);

}  // namespace godwit::grammar
