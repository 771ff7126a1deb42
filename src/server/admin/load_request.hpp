#pragma once

#include "server/config.hpp"
#include "server/json.hpp"

namespace godwit::server::admin {

/// What the body of /admin/models/load asks for. A field that it leaves out takes the value of the
/// server's flag, or with no such flag, ai00's default. Throws PathRefused.
ModelSettings read_load_request(const Settings& settings, const Field& body, const Warn& warn);

}  // namespace godwit::server::admin
