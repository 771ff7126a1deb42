#include "grammar/json_syntax.hpp"

#include <algorithm>
#include <vector>

#include "grammar/scanner.hpp"

namespace godwit::grammar {
namespace {

constexpr std::uint32_t kMostIndentation = 64;

/// `count` minus `used`, unless it is unbounded.
std::uint32_t less(std::uint32_t count, std::uint32_t used) {
  return count == kUnbounded ? count : count - std::min(count, used);
}

}  // namespace

Expr exactly(std::string_view text) {
  std::vector<Expr> parts;
  for (const char32_t c : characters_of(text)) parts.push_back(one_of(SymbolSet::of(c)));
  return sequence(std::move(parts));
}

JsonSyntax::JsonSyntax(Rules& rules)
    : rules_(rules),
      space_(rules.share(
          maybe(choice({literal(" "), sequence({literal("\n"), repeat(one_of(SymbolSet::of(" \t")),
                                                                      0, kMostIndentation)})})))),
      comma_(sequence({literal(","), space_})),
      colon_(sequence({literal(":"), space_})) {}

Expr JsonSyntax::enclose(std::string_view brackets, Expr inside, bool may_be_empty) const {
  inside = sequence({std::move(inside), space_});
  return sequence({literal(brackets.substr(0, 1)), space_, may_be_empty ? maybe(inside) : inside,
                   literal(brackets.substr(1))});
}

Expr JsonSyntax::constant(const Constant& value) {
  if (value.type == kString) return string(exactly(value.text));
  if (value.type != kArray && value.type != kObject) {
    // A whole number may be listed as 1.0, and is the same value as 1.
    const bool respelt = value.type == kInteger && value.text != value.identity;
    return respelt ? choice({literal(value.text), literal(value.identity)}) : literal(value.text);
  }
  std::vector<Expr> parts;
  for (std::size_t i = 0; i < value.parts.size(); ++i) {
    if (i > 0) parts.push_back(value.type == kObject && i % 2 == 1 ? colon_ : comma_);
    parts.push_back(constant(value.parts[i]));
  }
  return enclose(value.type == kArray ? "[]" : "{}",
                 value.parts.empty() ? choice({}) : sequence(std::move(parts)),
                 value.parts.empty());
}

Expr JsonSyntax::array(std::span<const Expr> first_items, const Expr& later_item, Counts counts) {
  if (counts.least > counts.most) return choice({});
  if (counts.most == 0) return enclose("[]", choice({}), true);
  const std::uint32_t listed = std::clamp<std::size_t>(first_items.size(), 1, counts.most);
  Expr rest =
      repeat(sequence({comma_, later_item}), less(counts.least, listed), less(counts.most, listed));
  for (std::uint32_t i = listed - 1; i > 0; --i) {
    rest = rules_.share(sequence({comma_, first_items[i], rest}));
    if (i >= counts.least) rest = maybe(rest);
  }
  return enclose("[]", sequence({first_items.empty() ? later_item : first_items[0], rest}),
                 counts.least == 0);
}

Expr JsonSyntax::object(std::span<const Member> members, const std::optional<MoreMembers>& more,
                        bool may_be_empty) {
  // From the last member back: `rest` is one or more of the members from here on.
  Expr rest = choice({});
  if (more && more->most > 0) {
    std::vector<Expr> kinds;
    for (const auto& [key, value] : more->kinds) kinds.push_back(sequence({key, colon_, value}));
    const Expr member = rules_.share(choice(std::move(kinds)));
    rest = rules_.share(
        sequence({member, repeat(sequence({comma_, member}), 0, less(more->most, 1))}));
  }
  bool may_end = true;
  for (std::size_t i = members.size(); i-- > 0;) {
    const Member& member = members[i];
    const Expr after = sequence({comma_, rest});
    const Expr from_here = sequence(
        {string(exactly(member.name)), colon_, member.value, may_end ? maybe(after) : after});
    rest = rules_.share(member.required ? from_here : choice({from_here, rest}));
    may_end = may_end && !member.required;
  }
  return enclose("{}", rest, may_end && may_be_empty);
}

}  // namespace godwit::grammar
