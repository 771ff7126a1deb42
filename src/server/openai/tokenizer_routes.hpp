#pragma once

#include "server/core/services.hpp"

namespace godwit::server::openai {

/// /tokenize, /detokenize and /tokenizer_info, in vLLM's shapes, which evaluation harnesses know.
void add_tokenizer_routes(http::Router& router, Services& services);

}  // namespace godwit::server::openai
