#pragma once

#include "server/core/json.hpp"
#include "server/core/settings.hpp"

namespace godwit::server::ai00 {

/// What the body of /admin/models/load asks for. A field that it leaves out takes the value of the
/// server's flag, or with no such flag, ai00's default. Throws PathRefused.
ModelSettings read_load_request(const Settings& settings, const Field& body, const Log& warn);

}  // namespace godwit::server::ai00
