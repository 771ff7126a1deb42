#include "server/openai/item_id.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include <fmt/core.h>

#include "base/ascii.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::array<std::string_view, 3> kItemPrefixes{"rs_", "msg_", "fc_"};
constexpr std::size_t kIdDigits = 32;

std::string digits_of(const ItemId& id) {
  return fmt::format("{}{:x}", id.response.substr(ItemId::kResponsePrefix.size()), id.call);
}

}  // namespace

std::optional<ItemId> ItemId::parse(std::string_view text) {
  const auto* prefix = std::ranges::find(kItemPrefixes, text.substr(0, text.find('_') + 1));
  if (prefix == kItemPrefixes.end() || text.size() <= prefix->size() + kIdDigits)
    return std::nullopt;
  text.remove_prefix(prefix->size());
  const auto index = parse_within(text.substr(kIdDigits), 0, std::numeric_limits<int>::max(), 16);
  if (!index) return std::nullopt;
  return ItemId{fmt::format("{}{}", kResponsePrefix, text.substr(0, kIdDigits)),
                static_cast<Kind>(prefix - kItemPrefixes.begin()),
                static_cast<std::size_t>(*index)};
}

std::string ItemId::text() const {
  return fmt::format("{}{}", kItemPrefixes[static_cast<std::size_t>(kind)], digits_of(*this));
}

std::string ItemId::call_id() const { return "call_" + digits_of(*this); }

}  // namespace godwit::server::openai
