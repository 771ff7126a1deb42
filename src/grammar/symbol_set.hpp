#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

namespace godwit::grammar {

/// A byte or a code point.
using Symbol = std::uint32_t;

class SymbolSet {
 public:
  struct Range {
    Symbol first = 0;
    Symbol last = 0;

    auto operator<=>(const Range&) const = default;
  };

  SymbolSet() = default;
  SymbolSet(Symbol first, Symbol last) : ranges_{{first, last}} {}
  /// In any order. They may overlap.
  explicit SymbolSet(std::vector<Range> ranges);

  static SymbolSet of(Symbol symbol) { return {symbol, symbol}; }
  /// Each of its bytes.
  static SymbolSet of(std::string_view symbols);
  static SymbolSet bytes() { return {0, 255}; }
  /// Every code point that UTF-8 can hold.
  static const SymbolSet& characters();

  /// Rising, with a gap between each two.
  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] bool contains(Symbol symbol) const;

  SymbolSet operator|(const SymbolSet& other) const;
  SymbolSet operator&(const SymbolSet& other) const;
  SymbolSet operator-(const SymbolSet& other) const;
  auto operator<=>(const SymbolSet&) const = default;

 private:
  std::vector<Range> ranges_;
};

}  // namespace godwit::grammar
