#pragma once

#include "server/core/openapi.hpp"

namespace godwit::server::ollama {

inline constexpr const char* kJsonLines = "application/x-ndjson";

const schema::Schema& chat_schema();
const schema::Schema& generate_schema();
const schema::Schema& embed_schema();
schema::Api describe_api();

}  // namespace godwit::server::ollama
