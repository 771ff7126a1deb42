#pragma once

#include "server/core/openapi.hpp"

namespace godwit::server::ai00 {

schema::Api describe_api();

}  // namespace godwit::server::ai00
