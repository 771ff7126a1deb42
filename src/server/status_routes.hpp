#pragma once

#include "server/core/services.hpp"

namespace godwit::server {

/// Adds /health, /metrics and /server_info.
void add_status_routes(http::Router& router, Services& services);

}  // namespace godwit::server
