#include "server/ai00/key_names.hpp"

#include <algorithm>
#include <tuple>

#include "base/ascii.hpp"
#include "server/core/edit_distance.hpp"

namespace godwit::server::ai00 {

NearestKey nearest_key(std::string_view table, std::string_view name,
                       std::span<const std::string> paths) {
  const std::string given = lower_case(name.substr(0, 64));
  const auto rank = [&](std::string_view path) {
    const std::string_view own = path.substr(path.rfind('.') + 1);
    // The whole path counts too, so that lora_alpha finds lora.alpha.
    const std::size_t distance = std::min(edit_distance(given, own), edit_distance(given, path));
    const bool here = path.substr(0, path.size() - own.size()) == table;
    const bool close = distance <= std::max<std::size_t>(here ? 2 : 1, own.size() / 3);
    // With nothing close, the answer is a key of the same table.
    return std::tuple(!close, !close && !here, distance, !here);
  };
  const std::string& nearest = *std::ranges::min_element(paths, {}, rank);
  return {nearest, !std::get<0>(rank(nearest))};
}

}  // namespace godwit::server::ai00
