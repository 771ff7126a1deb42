#include "grammar/unicode_sets.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <string>

#include <fmt/core.h>
#include <pcre2.h>
#include <utf8proc.h>

#include "grammar/scanner.hpp"
#include "text/unicode.hpp"

namespace godwit::grammar {
namespace {

/// PCRE2 knows general categories by their short names alone.
std::string short_name(const std::string& name) {
  static constexpr std::string_view kNames =
      " letter=l casedletter=lc uppercaseletter=lu lowercaseletter=ll titlecaseletter=lt"
      " modifierletter=lm otherletter=lo mark=m nonspacingmark=mn spacingmark=mc enclosingmark=me"
      " number=n decimalnumber=nd letternumber=nl othernumber=no punctuation=p"
      " connectorpunctuation=pc dashpunctuation=pd openpunctuation=ps closepunctuation=pe"
      " initialpunctuation=pi finalpunctuation=pf otherpunctuation=po symbol=s mathsymbol=sm"
      " currencysymbol=sc modifiersymbol=sk othersymbol=so separator=z spaceseparator=zs"
      " lineseparator=zl paragraphseparator=zp other=c control=cc format=cf privateuse=co"
      " unassigned=cn ";
  const std::size_t at = kNames.find(" " + name + "=");
  if (at == std::string_view::npos) return name;
  const std::string_view rest = kNames.substr(at + name.size() + 2);
  return std::string(rest.substr(0, rest.find(' ')));
}

/// Unicode ignores case, spaces, hyphens and underscores in these names.
std::string normal_name(std::string_view name) {
  std::string normal;
  for (const char c : name) {
    if (c == ' ' || c == '-' || c == '_') continue;
    normal += c == ':' ? '=' : c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  if (normal.starts_with("gc=") || normal.starts_with("generalcategory=")) {
    normal.erase(0, normal.find('=') + 1);
  }
  return short_name(normal);
}

/// PCRE2 has no call that lists a property, so it is matched against all characters in order.
std::optional<SymbolSet> find_members(const std::string& name) {
  const std::string pattern = fmt::format(R"(\P{{{0}}}*+\K\p{{{0}}}++)", name);
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                    PCRE2_UTF | PCRE2_ANCHORED, &error, &error_offset, nullptr),
      pcre2_code_free);
  if (!code) return std::nullopt;
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();

  std::string all;
  for (const auto range : SymbolSet::characters().ranges()) {
    for (Symbol c = range.first; c <= range.last; ++c) append_utf8(c, all);
  }
  const auto character_at = [&](std::size_t at) -> Symbol {
    if (at == all.size()) return 0x110000;
    return Scanner(std::string_view(all).substr(at, 4), "text").take_character();
  };
  std::vector<SymbolSet::Range> ranges;
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
  for (std::size_t at = 0;
       pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(all.data()), all.size(), at,
                   PCRE2_NO_UTF_CHECK, match.get(), nullptr) > 0;
       at = found[1]) {
    ranges.push_back({character_at(found[0]), character_at(found[1]) - 1});
  }
  return SymbolSet(std::move(ranges)) & SymbolSet::characters();
}

/// Each pair of characters that differ only by case, in both orders, sorted.
std::vector<std::pair<Symbol, Symbol>> find_case_pairs() {
  constexpr utf8proc_int32_t kLastCased = 0x1FFFF;
  std::map<Symbol, std::vector<Symbol>> groups;
  for (utf8proc_int32_t c = 0; c <= kLastCased; ++c) {
    if (c == 0x130 || c == 0x131) continue;  // These are cases of "i" in Turkish alone.
    const utf8proc_int32_t folded = utf8proc_tolower(utf8proc_toupper(c));
    if (folded != c) groups[folded].push_back(c);
  }
  std::vector<std::pair<Symbol, Symbol>> pairs;
  for (auto& [folded, group] : groups) {
    group.push_back(folded);
    for (const Symbol a : group) {
      for (const Symbol b : group) {
        if (a != b) pairs.emplace_back(a, b);
      }
    }
  }
  std::ranges::sort(pairs);
  return pairs;
}

}  // namespace

std::optional<SymbolSet> unicode_property(std::string_view name) {
  // Only names that exist are kept, so this is bounded.
  static std::map<std::string, SymbolSet> known;
  static std::mutex mutex;

  const std::string normal = normal_name(name);
  if (normal.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789=") != std::string::npos) {
    return std::nullopt;
  }
  if (const std::scoped_lock lock(mutex); known.contains(normal)) return known[normal];
  // To PCRE2, a script's bare name also takes in characters that the script only borrows.
  std::optional<SymbolSet> members = find_members("sc=" + normal);
  if (!members) members = find_members(normal);
  const std::scoped_lock lock(mutex);
  if (members) known[normal] = *members;
  return members;
}

SymbolSet in_any_case(const SymbolSet& characters) {
  static const auto pairs = find_case_pairs();
  std::vector<SymbolSet::Range> ranges = characters.ranges();
  for (const auto range : characters.ranges()) {
    auto pair = std::ranges::lower_bound(pairs, std::pair<Symbol, Symbol>(range.first, 0));
    for (; pair != pairs.end() && pair->first <= range.last; ++pair) {
      if (!characters.contains(pair->second)) ranges.push_back({pair->second, pair->second});
    }
  }
  return SymbolSet(std::move(ranges));
}

}  // namespace godwit::grammar
