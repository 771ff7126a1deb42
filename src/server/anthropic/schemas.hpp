#pragma once

#include "server/core/openapi.hpp"

namespace godwit::server::anthropic {

const schema::Schema& message_schema();
schema::Api describe_api();

}  // namespace godwit::server::anthropic
