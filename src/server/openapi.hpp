#pragma once

#include "server/http/router.hpp"

namespace godwit::server {

/// Serves one OpenAPI document for both dialects, at /openapi.json and where ai00 has its own.
void add_openapi_routes(http::Router& router);

}  // namespace godwit::server
