#include "grammar/spelling.hpp"

#include <map>
#include <span>

namespace godwit::grammar {
namespace {

/// One digit of a number. It is written as the digit plus `zero`, or with `hex` as a hex digit.
struct Place {
  Symbol radix = 0;
  Symbol zero = 0;
  bool hex = false;
  std::string_view before;
};

/// The members from `first` on that are below `first + count`, less `first`.
SymbolSet window(const SymbolSet& set, Symbol first, Symbol count) {
  std::vector<SymbolSet::Range> ranges = (set & SymbolSet(first, first + count - 1)).ranges();
  for (auto& range : ranges) range = {range.first - first, range.last - first};
  return SymbolSet(std::move(ranges));
}

Expr spell(const SymbolSet& numbers, std::span<const Place> places) {
  if (places.empty()) return sequence({});
  const Place& place = places[0];
  Symbol unit = 1;
  for (const Place& lower : places.subspan(1)) unit *= lower.radix;

  // Digits after which the same may follow share a branch.
  std::map<SymbolSet, std::vector<SymbolSet::Range>> branches;
  for (Symbol digit = 0; digit < place.radix; ++digit) {
    SymbolSet rest = window(numbers, digit * unit, unit);
    if (rest.empty()) continue;
    auto& written = branches[std::move(rest)];
    const auto add = [&](Symbol byte) { written.push_back({byte, byte}); };
    if (place.hex) {
      add("0123456789abcdef"[place.zero + digit]);
      add("0123456789ABCDEF"[place.zero + digit]);
    } else {
      add(place.zero + digit);
    }
  }
  std::vector<Expr> options;
  options.reserve(branches.size());
  for (const auto& [rest, written] : branches) {
    options.push_back(sequence({one_of(SymbolSet(written)), spell(rest, places.subspan(1))}));
  }
  return sequence({literal(place.before), choice(std::move(options))});
}

void add_spelling(const SymbolSet& numbers, const std::vector<Place>& places,
                  std::vector<Expr>& options) {
  if (!numbers.empty()) options.push_back(spell(numbers, places));
}

}  // namespace

Expr utf8_spelling(const SymbolSet& characters) {
  constexpr Place kTail{64, 0x80};
  std::vector<Expr> options;
  if (SymbolSet ascii = characters & SymbolSet(0, 0x7F); !ascii.empty()) {
    options.push_back(one_of(std::move(ascii)));
  }
  add_spelling(characters & SymbolSet(0x80, 0x7FF), {{32, 0xC0}, kTail}, options);
  add_spelling(characters & SymbolSet(0x800, 0xFFFF), {{16, 0xE0}, kTail, kTail}, options);
  add_spelling(characters & SymbolSet(0x10000, 0x10FFFF), {{5, 0xF0}, kTail, kTail, kTail},
               options);
  return choice(std::move(options));
}

Expr json_spelling(const SymbolSet& characters) {
  constexpr std::string_view kEscaped = "\"\\/\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr Place kHex{16, 0, true};

  std::vector<Expr> escapes;
  for (std::size_t i = 0; i < kEscaped.size(); ++i) {
    if (characters.contains(kEscaped[i])) escapes.push_back(literal(kLetters.substr(i, 1)));
  }
  const SymbolSet numbered =
      characters == SymbolSet::characters() ? characters : characters - SymbolSet(' ', '~');
  add_spelling(window(numbered, 0, 0x10000), {{16, 0, true, "u"}, kHex, kHex, kHex}, escapes);
  constexpr Place kD{1, 0xD, true, "u"};
  constexpr Place kSecondD{1, 0xD, true, "\\u"};
  add_spelling(window(numbered, 0x10000, 0x100000),
               {kD, {4, 0x8, true}, kHex, kHex, kSecondD, {4, 0xC, true}, kHex, kHex}, escapes);

  Expr plain = utf8_spelling(characters - (SymbolSet(0, 0x1F) | SymbolSet::of("\"\\")));
  if (escapes.empty()) return plain;
  return choice({std::move(plain), sequence({literal("\\"), choice(std::move(escapes))})});
}

std::size_t spelling_steps(const SymbolSet& characters) {
  std::size_t steps = 0;
  for (const auto range : characters.ranges()) steps += range.last < 0x80 ? 30 : 500;
  return steps;
}

Expr decimal_spelling(const SymbolSet& numbers, int width) {
  return spell(numbers, std::vector<Place>(width, {10, '0'}));
}

}  // namespace godwit::grammar
