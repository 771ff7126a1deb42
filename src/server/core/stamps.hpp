#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The ids and timestamps that responses carry.

namespace godwit::server {

/// The prefix and 128 random bits. Within a key, only its id guards a stored response.
std::string new_id(std::string_view prefix);
std::int64_t unix_time();
/// As in 2026-12-31T23:59:59Z.
std::string rfc3339_time(std::int64_t unix_seconds = unix_time());
/// When the model was first asked about, which stands for when it was made.
std::int64_t model_time();

}  // namespace godwit::server
