#include "grammar/kbnf.hpp"

#include <map>
#include <string>

#include "base/quote.hpp"
#include "grammar/regex.hpp"
#include "grammar/scanner.hpp"
#include "grammar/spelling.hpp"
#include "text/unicode.hpp"

namespace godwit::grammar {
namespace {

class KbnfParser {
 public:
  KbnfParser(std::string_view text, Rules& rules) : source_(text, "grammar"), rules_(rules) {}

  RuleId parse(std::string_view start) {
    skip();
    do {
      rule();
    } while (!source_.done());

    for (auto& [name, known] : names_) {
      if (known.bodies.empty()) source_.fail_at(known.first_use, "no rule is named " + quote(name));
      rules_.define(known.rule, choice(std::move(known.bodies)));
    }
    if (!names_.contains(start)) {
      source_.fail_at(0, fmt::format("no rule is named {}, where generation begins", quote(start)));
    }
    return names_[start].rule;
  }

 private:
  struct Name {
    RuleId rule = 0;
    std::size_t first_use = 0;
    std::vector<Expr> bodies;
  };

  /// A quoted text, without its escapes.
  struct Quoted {
    std::string text;
    std::vector<std::size_t> offsets;  ///< In the grammar, of each byte and of the end.
  };

  void skip() {
    for (;;) {
      source_.take_while(kSpaceBytes);
      const std::size_t start = source_.offset();
      if (!source_.take("(*")) return;
      if (!source_.take_until("*)")) source_.fail_at(start, "this comment is never closed");
    }
  }

  bool take(std::string_view word) {
    if (!source_.take(word)) return false;
    skip();
    return true;
  }

  [[nodiscard]] bool at_name() const { return source_.at(kWordBytes) && !source_.at(kDigits); }

  Name& name() {
    const std::size_t start = source_.offset();
    const auto [entry, added] = names_.try_emplace(source_.take_while(kWordBytes));
    if (added) entry->second = {rules_.declare(), start};
    skip();
    return entry->second;
  }

  void rule() {
    if (!at_name()) source_.fail_expecting("the name of a rule");
    Name& defined = name();
    if (!take("::=") && !take("=")) source_.fail_expecting("'::='");
    defined.bodies.push_back(alternatives(";"));
  }

  Expr alternatives(std::string_view end) {
    std::vector<Expr> options{concatenation()};
    while (take("|")) options.push_back(concatenation());
    if (!take(end)) source_.fail_expecting(fmt::format("'{}'", end));
    return choice(std::move(options));
  }

  Expr concatenation() {
    std::vector<Expr> parts;
    do {
      Expr part = item();
      if (take("?")) {
        part = maybe(part);
      } else if (take("*")) {
        part = repeat(part, 0);
      } else if (take("+")) {
        part = repeat(part, 1);
      }
      parts.push_back(std::move(part));
    } while (take(",") || at_name() || source_.at("\"'#([{"));
    return sequence(std::move(parts));
  }

  Expr item() {
    if (at_name()) return call(name().rule);
    if (source_.at("\"'")) return literal(quoted().text);
    if (take("(")) return source_.nested([&] { return alternatives(")"); });
    if (take("[")) return source_.nested([&] { return maybe(alternatives("]")); });
    if (take("{")) return source_.nested([&] { return repeat(alternatives("}"), 0); });

    Budget& budget = rules_.budget();
    if (source_.take("#substrs")) return rules_.write(substrings(quoted().text), Writing::Bytes);
    if (source_.take("#ex")) {
      const Expr bytes = respell(regex(), [&](const SymbolSet& characters) {
        budget.spend(spelling_steps(characters));
        return utf8_spelling(characters);
      });
      return rules_.write(without_match(bytes, budget), Writing::Bytes);
    }
    if (source_.take("#e")) return rules_.write(first_matches(regex(), budget), Writing::Utf8);
    if (source_.take("#")) return rules_.write(regex(), Writing::Utf8);
    source_.fail_expecting("a name, a quoted text, a regex or a bracket");
  }

  Expr regex() {
    const Quoted pattern = quoted();
    Scanner inside(pattern.text, [&](std::size_t offset, std::string_view cause) {
      source_.fail_at(pattern.offsets[offset], cause);
    });
    return parse_regex(inside, {.unicode = true}, rules_.budget());
  }

  Quoted quoted() {
    const std::size_t start = source_.offset();
    if (!source_.at("\"'")) source_.fail_expecting("a quote");
    const Symbol mark = source_.take_character();
    Quoted result;
    for (;;) {
      if (source_.done()) source_.fail_at(start, "this quote is never closed");
      const std::size_t offset = source_.offset();
      const Symbol c = source_.take_character();
      if (c == mark) {
        result.offsets.push_back(offset);
        skip();
        return result;
      }
      append_utf8(c == '\\' ? escape(offset) : c, result.text);
      result.offsets.resize(result.text.size(), offset);
    }
  }

  Symbol escape(std::size_t start) {
    constexpr std::string_view kLetters = "nrtbfv\\\"'/";
    constexpr std::string_view kMeanings = "\n\r\t\b\f\v\\\"'/";
    constexpr std::string_view kOctal = "01234567";
    if (source_.at(kLetters)) {
      return kMeanings[kLetters.find(static_cast<char>(source_.take_character()))];
    }
    if (source_.take("x")) return source_.take_hex(2);
    if (source_.take("u")) return source_.take_hex(4);
    if (!source_.at(kOctal)) {
      source_.fail_at(start, R"(this is not an escape. For a regex's \d and the like, write \\d)");
    }
    Symbol value = 0;
    for (int left = source_.at("0123") ? 3 : 2; left > 0 && source_.at(kOctal); --left) {
      value = 8 * value + (source_.take_character() - '0');
    }
    return value;
  }

  Scanner source_;
  Rules& rules_;
  std::map<std::string_view, Name> names_;
};

}  // namespace

RuleId parse_kbnf(std::string_view text, std::string_view start, Rules& rules) {
  return KbnfParser(text, rules).parse(start);
}

}  // namespace godwit::grammar
