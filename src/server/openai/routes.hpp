#pragma once

#include "server/core/services.hpp"

namespace godwit::server::openai {

/// Adds /v1 and the tokenizer's routes, and makes OpenAI's error shape the default.
void add_routes(http::Router& router, Services& services);

}  // namespace godwit::server::openai
