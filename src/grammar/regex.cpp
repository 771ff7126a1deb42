#include "grammar/regex.hpp"

#include <charconv>
#include <optional>

#include "grammar/regex_classes.hpp"

namespace godwit::grammar {
namespace {

using Kind = Expression::Kind;

const Expression* find_anchor(const Expr& expression, Kind anchor, Budget& budget) {
  budget.spend(1);
  if (expression->kind == anchor) return expression.get();
  for (const Expr& part : expression->parts) {
    if (const Expression* found = find_anchor(part, anchor, budget)) return found;
  }
  return nullptr;
}

class RegexParser {
 public:
  RegexParser(Scanner& source, RegexOptions options, Budget& budget)
      : source_(source),
        budget_(budget),
        options_(options),
        has_anchor_(source.rest().find_first_of("^$") != std::string_view::npos),
        flags_{.unicode = options.unicode} {}

  Expr parse() {
    auto conditions = look_aheads();
    const Expr body = conditions.empty() ? alternatives() : concatenation();
    if (source_.at("|"))
      source_.fail_at(source_.offset(), "after a look-ahead, put alternatives in a group");
    if (!source_.done()) source_.fail_at(source_.offset(), "this ')' closes no group");
    Expr whole = resolve_both(body, options_.search && conditions.empty(), options_.search);
    if (looks_ahead_) conditions.emplace_back(Kind::Both, padding(true));
    for (const auto& [kind, condition] : conditions)
      whole = std::make_shared<Expression>(Expression{.kind = kind, .parts = {whole, condition}});
    return whole;
  }

 private:
  /// Look-aheads at the very start are conditions on the whole text. Validators' patterns often
  /// have them, though Rust's dialect does not.
  std::vector<std::pair<Kind, Expr>> look_aheads() {
    std::vector<std::pair<Kind, Expr>> conditions;
    const std::string_view rest = source_.rest();
    const bool anchored = rest.starts_with("^(?=") || rest.starts_with("^(?!");
    if (options_.unicode || (options_.search && !anchored)) return conditions;
    if (anchored) source_.expect("^");
    while (conditions.size() < kMostNesting) {
      const std::size_t start = source_.offset();
      const bool wanted = source_.take("(?=");
      if (!wanted && !source_.take("(?!")) break;
      const RegexFlags outside = flags_;
      const Expr inside = alternatives();
      flags_ = outside;
      if (!source_.take(")")) source_.fail_at(start, "this '(' is never closed");
      conditions.emplace_back(wanted ? Kind::Both : Kind::Except,
                              resolve_both(inside, false, true));
    }
    return conditions;
  }

  static Expr padding(bool open) {
    return repeat(one_of(SymbolSet::characters()), 0, open ? kUnbounded : 0);
  }

  /// An end that is open may have any text beyond it, unless an anchor forbids that.
  [[nodiscard]] Expr resolve_both(const Expr& expression, bool open_start, bool open_end) const {
    const Expr started = resolve(expression, Kind::TextStart, padding(open_start));
    // The automaton that a look-ahead needs takes anchors at the end wherever they are.
    if (looks_ahead_) return sequence({started, padding(open_end)});
    return resolve(started, Kind::TextEnd, padding(open_end));
  }

  /// Removes the anchors of one end, and pads that end of the alternatives that have none.
  [[nodiscard]] Expr resolve(const Expr& expression, Kind anchor, const Expr& beyond) const {
    const bool at_start = anchor == Kind::TextStart;
    const Expression* found = find_anchor(expression, anchor, budget_);
    if (!found) return at_start ? sequence({beyond, expression}) : sequence({expression, beyond});
    if (expression->kind == anchor) return sequence({});

    std::vector<Expr> parts = expression->parts;
    if (expression->kind == Kind::Choice) {
      for (Expr& part : parts) part = resolve(part, anchor, beyond);
      return choice(std::move(parts));
    }
    if (expression->kind == Kind::Repeat && expression->most == 1) {
      return choice({resolve(parts[0], anchor, beyond), beyond});
    }
    if (expression->kind == Kind::Sequence) {
      Expr& outermost = at_start ? parts.front() : parts.back();
      outermost = resolve(outermost, anchor, beyond);
      Expr resolved = sequence(std::move(parts));
      found = find_anchor(resolved, anchor, budget_);
      if (!found) return resolved;
    }
    source_.fail_at(found->least, at_start ? "this anchor is supported only at the start"
                                           : "this anchor is supported only at the end");
  }

  Expr alternatives() {
    std::vector<Expr> options{concatenation()};
    while (source_.take("|")) options.push_back(concatenation());
    return choice(std::move(options));
  }

  Expr concatenation() {
    std::vector<Expr> parts;
    for (;;) {
      skip_regex_comments(source_, flags_);
      if (source_.done() || source_.at("|)")) return sequence(std::move(parts));
      const std::size_t start = source_.offset();
      if (Expr part = atom())
        parts.push_back(repetitions(std::move(part), last_assertion_ >= start));
    }
  }

  /// Null for a group that only sets flags.
  Expr atom() {
    const auto start = static_cast<std::uint32_t>(source_.offset());
    // An anchor keeps its place in `least`, for the message if it is misplaced.
    const auto anchor = [&](Kind kind) {
      return std::make_shared<Expression>(Expression{.kind = kind, .least = start});
    };
    if (source_.take("^") || source_.take("\\A")) return anchor(Kind::TextStart);
    if (source_.take("$") || source_.take("\\z") || source_.take("\\Z")) {
      last_assertion_ = start;
      return anchor(Kind::TextEnd);
    }
    if (source_.at("*+?") || at_count()) source_.fail_at(start, "there is nothing to repeat");
    if (source_.take("(")) return source_.nested([&] { return group(start); });
    return one_of(parse_regex_class(source_, flags_, budget_));
  }

  Expr group(std::size_t start) {
    const RegexFlags outside = flags_;
    std::optional<Kind> look_ahead;
    if (source_.take("?")) {
      if (source_.at("=!") && !options_.unicode) {
        look_ahead = source_.take_character() == '=' ? Kind::Ahead : Kind::NotAhead;
      } else if (source_.at("=!") || source_.take("<=") || source_.take("<!")) {
        source_.fail_at(start, options_.unicode
                                   ? "look-arounds are not supported"
                                   : "of look-arounds, only look-aheads are supported");
      } else if (source_.take("P<") || source_.take("<")) {
        source_.take_while(kWordBytes);
        source_.expect(">");
      } else {
        set_flags();
        if (source_.take(")")) return nullptr;
        if (!source_.take(":")) source_.fail_expecting("one of the flags i, s, u, x and U");
      }
    }
    Expr inside = alternatives();
    if (!source_.take(")")) source_.fail_at(start, "this '(' is never closed");
    flags_ = outside;
    if (!look_ahead) return inside;
    looks_ahead_ = true;
    last_assertion_ = start;
    return std::make_shared<Expression>(
        Expression{.kind = *look_ahead, .parts = {sequence({inside, padding(true)})}});
  }

  void set_flags() {
    bool on = true;
    // Greed (U) changes no match of a whole text, and nor do lines (m) if there is no anchor.
    for (const char flag : source_.take_while(has_anchor_ ? "isuxU-" : "imsuxU-")) {
      if (flag == '-') on = false;
      if (flag == 'i') flags_.any_case = on;
      if (flag == 's') flags_.dot_matches_all = on;
      if (flag == 'u') flags_.unicode = on;
      if (flag == 'x') flags_.verbose = on;
    }
  }

  /// Outside Rust's dialect, a brace that begins no count stands for itself.
  [[nodiscard]] bool at_count() const {
    if (!source_.at("{")) return false;
    const std::string_view rest = source_.rest();
    const std::size_t end = rest.find_first_not_of("0123456789,", 1);
    return flags_.unicode || (end > 1 && end < rest.size() && rest[end] == '}');
  }

  std::uint32_t count(std::uint32_t otherwise) {
    source_.take_while(" ");
    const std::size_t start = source_.offset();
    const std::string_view digits = source_.take_while(kDigits);
    source_.take_while(" ");
    if (digits.empty()) return otherwise;
    std::uint32_t value = kUnbounded;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (value == kUnbounded) source_.fail_at(start, "this count is too large");
    return value;
  }

  Expr repetitions(Expr part, bool asserts) {
    skip_regex_comments(source_, flags_);
    const std::size_t start = source_.offset();
    std::uint32_t least = 0;
    std::uint32_t most = kUnbounded;
    if (source_.take("+")) {
      least = 1;
    } else if (source_.take("?")) {
      most = 1;
    } else if (at_count()) {
      source_.expect("{");
      if (!source_.at("0123456789, ")) source_.fail_expecting("a count");
      least = count(0);
      most = source_.take(",") ? count(kUnbounded) : least;
      source_.expect("}");
      if (most < least) source_.fail_at(start, "the first count is above the second");
    } else if (!source_.take("*")) {
      return part;
    }
    if (asserts && most == kUnbounded) {
      source_.fail_at(*last_assertion_,
                      "this is repeated without a bound, where a look-ahead is not supported, and "
                      "an anchor only at the end");
    }
    source_.take("?");
    return source_.nested([&] { return repetitions(repeat(part, least, most), asserts); });
  }

  Scanner& source_;
  Budget& budget_;
  RegexOptions options_;
  bool has_anchor_;
  RegexFlags flags_;
  std::optional<std::size_t> last_assertion_;  ///< Where the latest look-ahead or $ begins.
  bool looks_ahead_ = false;                   ///< Elsewhere than at the very start.
};

}  // namespace

Expr parse_regex(Scanner& source, RegexOptions options, Budget& budget) {
  return RegexParser(source, options, budget).parse();
}

}  // namespace godwit::grammar
