#pragma once

#include "server/core/services.hpp"

namespace godwit::server::ai00 {

/// Adds ai00_server's API: /api, which needs an API key, and /admin, which needs an administrator.
void add_routes(http::Router& router, Services& services);

}  // namespace godwit::server::ai00
