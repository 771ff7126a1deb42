#pragma once

#include "server/core/services.hpp"

namespace godwit::server::openai {

/// Those at and below `base`/states.
void add_state_routes(http::Router& router, const std::string& base, Services& services);

}  // namespace godwit::server::openai
