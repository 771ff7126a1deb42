#pragma once

#include <string>

#include "server/model_host.hpp"

namespace godwit::server::ai00 {

/// The body of /api/models/info. Its `reload` is a request that would load the same again.
std::string model_info_json(const ServedModel& served);

/// The body of /api/adapters.
std::string adapters_json();

}  // namespace godwit::server::ai00
