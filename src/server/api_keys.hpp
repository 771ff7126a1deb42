#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/http/router.hpp"

namespace godwit::server {

/// The time it takes tells nothing of how much of them agrees.
bool same_secret(std::string_view a, std::string_view b);

/// Refuses with 401 a request that bears none of the keys. With no keys, it admits all.
http::Route::Guard require_api_key(std::vector<std::string> keys);

}  // namespace godwit::server
