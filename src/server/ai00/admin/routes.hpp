#pragma once

#include <string>

#include "server/core/services.hpp"

namespace godwit::server::ai00 {

/// A route for administrators only.
http::Route admin_route(const Services& services, std::string method, std::string path,
                        http::Route::Handler handler);

/// As ai00 does, this refuses a body that is not declared to be JSON.
Document parse_body(const http::Request& request, const ServerLimits& limits);

void add_token_route(http::Router& router, Services& services);
void add_model_routes(http::Router& router, Services& services);
void add_pull_route(http::Router& router, Services& services);
void add_file_routes(http::Router& router, Services& services);

}  // namespace godwit::server::ai00
