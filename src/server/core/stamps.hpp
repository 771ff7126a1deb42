#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The ids and timestamps that responses carry.

namespace godwit::server {

/// The prefix and 128 random bits. Within a key, only its id guards a stored response.
std::string new_id(std::string_view prefix);
std::int64_t unix_time();

}  // namespace godwit::server
