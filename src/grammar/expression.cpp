#include "grammar/expression.hpp"

#include <array>

namespace godwit::grammar {
namespace {

using Kind = Expression::Kind;

Expr make(Expression expression) { return std::make_shared<Expression>(std::move(expression)); }

Expr join(Kind kind, std::vector<Expr> parts) {
  return parts.size() == 1 ? parts[0] : make({.kind = kind, .parts = std::move(parts)});
}

}  // namespace

Expr one_of(SymbolSet symbols) {
  return make({.kind = Kind::Symbols, .symbols = std::move(symbols)});
}

Expr literal(std::string_view text) {
  static const auto bytes = [] {
    std::array<Expr, 256> all;
    for (Symbol byte = 0; byte < all.size(); ++byte) all[byte] = one_of(SymbolSet::of(byte));
    return all;
  }();
  std::vector<Expr> parts;
  parts.reserve(text.size());
  for (const unsigned char byte : text) parts.push_back(bytes[byte]);
  return sequence(std::move(parts));
}

Expr sequence(std::vector<Expr> parts) { return join(Kind::Sequence, std::move(parts)); }

Expr choice(std::vector<Expr> parts) { return join(Kind::Choice, std::move(parts)); }

Expr repeat(Expr part, std::uint32_t least, std::uint32_t most) {
  if (least > most) return choice({});
  if (most == 0) return sequence({});
  if (least == 1 && most == 1) return part;
  return make({.kind = Kind::Repeat, .parts = {std::move(part)}, .least = least, .most = most});
}

Expr call(RuleId rule) { return make({.kind = Kind::Rule, .rule = rule}); }

Expr call_nonempty(RuleId rule) { return make({.kind = Kind::Rule, .least = 1, .rule = rule}); }

Expr respell(const Expr& expression, const Spelling& spelling) {
  if (expression->kind == Kind::Symbols) return spelling(expression->symbols);
  Expression copy = *expression;
  for (Expr& part : copy.parts) part = respell(part, spelling);
  return make(std::move(copy));
}

}  // namespace godwit::grammar
