#pragma once

#include "server/core/services.hpp"

namespace godwit::server::ollama {

void add_routes(http::Router& router, Services& services);

}  // namespace godwit::server::ollama
