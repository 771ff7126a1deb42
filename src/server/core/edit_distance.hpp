#pragma once

#include <cstddef>
#include <string_view>

namespace godwit::server {

/// The fewest bytes to add, drop, change or swap with their neighbour that turn one into the other.
std::size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace godwit::server
