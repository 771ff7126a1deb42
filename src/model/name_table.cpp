#include "model/name_table.hpp"

#include <algorithm>
#include <array>

namespace godwit {
namespace {

constexpr std::string_view kLayer = "{}";

/// Translates `name` to the pattern `to`, if it matches the pattern `from`.
std::optional<std::string> respell(std::string_view name, std::string_view from,
                                   std::string_view to) {
  std::string result(to);
  if (const std::size_t at = from.find(kLayer); at != std::string_view::npos) {
    if (!name.starts_with(from.substr(0, at))) return std::nullopt;
    const std::size_t end = name.find_first_not_of("0123456789", at);
    if (end == at || end == std::string_view::npos) return std::nullopt;
    result.replace(result.find(kLayer), kLayer.size(), name.substr(at, end - at));
    name.remove_prefix(end);
    from.remove_prefix(at + kLayer.size());
  }
  if (from.ends_with('.') ? !name.starts_with(from) : name != from) return std::nullopt;
  return result.append(name.substr(from.size()));
}

}  // namespace

NameTable& NameTable::add(std::span<const NameRule> more) {
  std::ranges::copy(more, std::back_inserter(rules));
  return *this;
}

std::optional<Renamed> NameTable::to_official(std::string_view stored) const {
  for (const NameRule& rule : rules) {
    if (auto name = respell(stored, rule.stored, rule.official))
      return Renamed{std::move(*name), rule.transposed};
  }
  return std::nullopt;
}

std::optional<Renamed> NameTable::to_stored(std::string_view official) const {
  for (const NameRule& rule : rules) {
    if (auto name = respell(official, rule.official, rule.stored))
      return Renamed{std::move(*name), rule.transposed};
  }
  return std::nullopt;
}

std::span<const std::string_view> mix_names(int version) {
  static constexpr auto kV6Names = std::to_array<std::string_view>(
      {"att.time_maa_w", "att.time_maa_k", "att.time_maa_v", "att.time_maa_r", "att.time_maa_g"});
  static constexpr auto kV7Names = std::to_array<std::string_view>(
      {"att.x_r", "att.x_w", "att.x_k", "att.x_v", "att.x_a", "att.x_g"});
  if (version == 6) return kV6Names;
  return kV7Names;
}

}  // namespace godwit
