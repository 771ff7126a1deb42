#include "grammar/regex_classes.hpp"

#include <algorithm>
#include <map>

#include "base/quote.hpp"
#include "grammar/unicode_sets.hpp"

namespace godwit::grammar {
namespace {

/// From the first and last byte of each range.
SymbolSet ranges_of(std::string_view ends) {
  std::vector<SymbolSet::Range> ranges;
  for (std::size_t i = 0; i < ends.size(); i += 2) {
    ranges.push_back({static_cast<Symbol>(ends[i]), static_cast<Symbol>(ends[i + 1])});
  }
  return SymbolSet(std::move(ranges));
}

const std::map<std::string_view, std::string_view>& posix_classes() {
  using namespace std::string_view_literals;
  static const std::map<std::string_view, std::string_view> classes = {
      {"alnum", "09AZaz"},
      {"alpha", "AZaz"},
      {"ascii", "\0\x7F"sv},
      {"blank", "\t\t  "},
      {"cntrl", "\0\x1F\x7F\x7F"sv},
      {"digit", "09"},
      {"graph", "!~"},
      {"lower", "az"},
      {"print", " ~"},
      {"punct", "!/:@[`{~"},
      {"space", "\t\r  "},
      {"upper", "AZ"},
      {"word", "09AZ__az"},
      {"xdigit", "09AFaf"}};
  return classes;
}

SymbolSet property(std::string_view name) { return unicode_property(name).value_or(SymbolSet()); }

/// Dialects differ on \d, \s and \w. These are the narrowest definition, Rust's, and the widest.
enum class Dialect { Ascii, Unicode, Widest };

SymbolSet perl_class(char letter, Dialect dialect) {
  if (dialect == Dialect::Ascii) {
    return ranges_of(posix_classes().at(letter == 'd'   ? "digit"
                                        : letter == 's' ? "space"
                                                        : "word"));
  }
  if (letter == 'd') return property("Nd");
  if (letter == 's') {
    const SymbolSet spaces = property("White_Space");
    return dialect == Dialect::Widest ? spaces | SymbolSet(0x1C, 0x1F) | SymbolSet::of(0xFEFF)
                                      : spaces;
  }
  return property("Alphabetic") | property("M") | property("Pc") | SymbolSet(0x200C, 0x200D) |
         property(dialect == Dialect::Widest ? "N" : "Nd");
}

class ClassParser {
 public:
  ClassParser(Scanner& source, const RegexFlags& flags, Budget& budget)
      : source_(source), flags_(flags), budget_(budget) {}

  SymbolSet parse() {
    if (source_.take("[")) return bracket(false);
    if (source_.take(".")) {
      if (flags_.dot_matches_all) return SymbolSet::characters();
      return opposite(flags_.unicode ? SymbolSet::of("\n")
                                     : SymbolSet::of("\n\r") | SymbolSet(0x2028, 0x2029));
    }
    if (at_named_class()) return named_class(false);
    return cased(SymbolSet::of(character()));
  }

 private:
  static SymbolSet opposite(const SymbolSet& set) { return SymbolSet::characters() - set; }

  SymbolSet cased(const SymbolSet& set) {
    constexpr Symbol kMostCased = 3000;
    Symbol size = 0;
    for (const auto range : set.ranges()) size += range.last - range.first + 1;
    budget_.spend(8 * set.ranges().size() + (flags_.any_case ? 2 * std::min(size, kMostCased) : 0));
    return flags_.any_case ? in_any_case(set) : set;
  }

  [[nodiscard]] bool at_named_class() const {
    const std::string_view rest = source_.rest();
    return rest.size() > 1 && rest[0] == '\\' &&
           std::string_view("dDsSwWpP").find(rest[1]) != std::string_view::npos;
  }

  /// `excluded` says that its members are those which the text may not have.
  SymbolSet named_class(bool excluded) {
    const std::size_t start = source_.offset();
    source_.expect("\\");
    const auto letter = static_cast<char>(source_.take_character());
    const bool negated = letter < 'a';
    SymbolSet set;
    if (letter == 'p' || letter == 'P') {
      std::optional<std::string_view> name = source_.rest().substr(0, 1);
      if (source_.take("{")) {
        name = source_.take_until("}");
        if (!name) source_.fail_at(start, "this property's name has no closing '}'");
      } else {
        source_.take_character();
      }
      const std::optional<SymbolSet> members = unicode_property(*name);
      if (!members) source_.fail_at(start, "there is no Unicode property " + quote(*name));
      set = cased(*members);
    } else {
      const Dialect portable = negated != excluded ? Dialect::Widest : Dialect::Ascii;
      set = perl_class(static_cast<char>(letter | 0x20),
                       flags_.unicode ? Dialect::Unicode : portable);
      budget_.spend(32 * set.ranges().size());
    }
    return negated ? opposite(set) : set;
  }

  Symbol character() {
    const std::size_t start = source_.offset();
    if (!source_.take("\\")) return source_.take_character();
    if (source_.take("x")) return source_.take_hex(2);
    if (source_.take("u")) return source_.take_hex(4);
    if (source_.take("U")) return source_.take_hex(8);
    if (source_.at("123456789k")) source_.fail_at(start, "back-references are not supported");
    if (source_.at("bB<>") && (flags_.unicode || source_.at("bB"))) {
      source_.fail_at(start, "word boundaries are not supported");
    }
    const bool is_letter = source_.at(kWordBytes) && !source_.at("_");
    const Symbol c = source_.take_character();
    if (!is_letter) return c;
    const std::size_t control = std::string_view("afnrtv").find(static_cast<char>(c));
    if (control != std::string_view::npos) return "\a\f\n\r\t\v"[control];
    if (c == '0' && !source_.at(kDigits)) return 0;
    source_.fail_at(start, fmt::format("\\{} is not an escape of a regex", static_cast<char>(c)));
  }

  std::optional<SymbolSet> posix_class() {
    if (!source_.rest().starts_with("[:")) return std::nullopt;
    for (const auto& [name, ends] : posix_classes()) {
      if (source_.take(fmt::format("[:{}:]", name))) return cased(ranges_of(ends));
      if (source_.take(fmt::format("[:^{}:]", name))) return opposite(cased(ranges_of(ends)));
    }
    return std::nullopt;
  }

  /// Other dialects than Rust's have no operators and no classes within classes.
  [[nodiscard]] bool at_operator() const {
    const std::string_view next = source_.rest().substr(0, 2);
    return flags_.unicode && (next == "&&" || next == "--" || next == "~~");
  }

  SymbolSet member(bool excluded) {
    if (auto posix = posix_class()) return *posix;
    if (flags_.unicode && source_.take("[")) return bracket(excluded);
    if (at_named_class()) return named_class(excluded);
    const std::size_t start = source_.offset();
    const Symbol first = character();
    if (source_.rest().starts_with("-]") || at_operator() || !source_.take("-")) {
      return cased(SymbolSet::of(first));
    }
    if (at_named_class()) return cased(SymbolSet::of(first) | SymbolSet::of('-'));
    const Symbol last = character();
    if (last < first) source_.fail_at(start, "this range ends before it begins");
    return cased(SymbolSet(first, last) & SymbolSet::characters());
  }

  /// Parses up to an operator or the closing bracket. A closing bracket that comes first is a
  /// member.
  SymbolSet members(bool excluded, bool first) {
    std::vector<SymbolSet::Range> ranges;
    std::string letters;
    for (;; first = false) {
      skip_regex_comments(source_, flags_);
      if (source_.done()) source_.fail_expecting("']'");
      if (!first && (source_.at("]") || at_operator())) return SymbolSet(std::move(ranges));
      // Whatever a dialect means by \s, [\s\S] is everything.
      const char letter = at_named_class() ? source_.rest()[1] : 'p';
      const bool is_new = (letter | 0x20) != 'p' && letters.find(letter) == std::string::npos;
      if (is_new) letters += letter;
      SymbolSet more = member(excluded);
      if (is_new && letters.find(static_cast<char>(letter ^ 0x20)) != std::string::npos)
        more = SymbolSet::characters();
      ranges.insert(ranges.end(), more.ranges().begin(), more.ranges().end());
    }
  }

  SymbolSet bracket(bool excluded) {
    return source_.nested([&] {
      const bool negated = source_.take("^");
      SymbolSet set = members(excluded != negated, true);
      while (!source_.take("]")) {
        const Symbol operation = source_.take_character();
        source_.take_character();
        const SymbolSet other = members(excluded != negated, false);
        budget_.spend(8 * set.ranges().size());
        set = operation == '&'   ? set & other
              : operation == '-' ? set - other
                                 : (set | other) - (set & other);
      }
      return negated ? opposite(set) : set;
    });
  }

  Scanner& source_;
  const RegexFlags& flags_;
  Budget& budget_;
};

}  // namespace

void skip_regex_comments(Scanner& source, const RegexFlags& flags) {
  while (flags.verbose && (source.at(kSpaceBytes) || source.at("#"))) {
    source.take_while(kSpaceBytes);
    if (source.take("#") && !source.take_until("\n")) source.take(source.rest());
  }
}

SymbolSet parse_regex_class(Scanner& source, const RegexFlags& flags, Budget& budget) {
  return ClassParser(source, flags, budget).parse();
}

}  // namespace godwit::grammar
