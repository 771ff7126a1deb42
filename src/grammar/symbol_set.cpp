#include "grammar/symbol_set.hpp"

#include <algorithm>
#include <limits>

namespace godwit::grammar {

SymbolSet::SymbolSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::first);
  for (const Range range : ranges) {
    if (!ranges_.empty() && range.first <= ranges_.back().last + 1) {
      ranges_.back().last = std::max(ranges_.back().last, range.last);
    } else {
      ranges_.push_back(range);
    }
  }
}

SymbolSet SymbolSet::of(std::string_view symbols) {
  std::vector<Range> ranges;
  for (const unsigned char symbol : symbols) ranges.push_back({symbol, symbol});
  return SymbolSet(std::move(ranges));
}

const SymbolSet& SymbolSet::characters() {
  static const SymbolSet all = SymbolSet(0, 0xD7FF) | SymbolSet(0xE000, 0x10FFFF);
  return all;
}

bool SymbolSet::contains(Symbol symbol) const {
  const auto range = std::ranges::lower_bound(ranges_, symbol, {}, &Range::last);
  return range != ranges_.end() && range->first <= symbol;
}

SymbolSet SymbolSet::operator|(const SymbolSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return SymbolSet(std::move(both));
}

SymbolSet SymbolSet::operator&(const SymbolSet& other) const {
  SymbolSet common;
  auto a = ranges_.begin();
  auto b = other.ranges_.begin();
  while (a != ranges_.end() && b != other.ranges_.end()) {
    const Range overlap{std::max(a->first, b->first), std::min(a->last, b->last)};
    if (overlap.first <= overlap.last) common.ranges_.push_back(overlap);
    ++(a->last < b->last ? a : b);
  }
  return common;
}

SymbolSet SymbolSet::operator-(const SymbolSet& other) const {
  SymbolSet gaps;
  Symbol next = 0;
  for (const Range range : other.ranges_) {
    if (range.first > next) gaps.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  gaps.ranges_.push_back({next, std::numeric_limits<Symbol>::max()});
  return *this & gaps;
}

}  // namespace godwit::grammar
