#pragma once

#include "server/ai00/config.hpp"
#include "server/core/json.hpp"
#include "server/core/settings.hpp"

namespace godwit::server::ai00 {

/// Reads the body of /admin/models/load. A missing field takes the value of the server's flag, or
/// else ai00's default. Throws PathRefused.
ModelSettings read_load_request(const Settings& settings, const Field& body, const Warn& warn);

}  // namespace godwit::server::ai00
