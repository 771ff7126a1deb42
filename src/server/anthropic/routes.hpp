#pragma once

#include "server/core/services.hpp"

namespace godwit::server::anthropic {

/// Call it before OpenAI's, since both have /v1/models.
void add_routes(http::Router& router, Services& services);

}  // namespace godwit::server::anthropic
