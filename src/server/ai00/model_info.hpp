#pragma once

#include "server/ai00/paths.hpp"
#include "server/core/json_text.hpp"
#include "server/core/served_model.hpp"

namespace godwit::server::ai00 {

/// The body of /api/models/info. Its `reload` is a request that would load the same again.
JsonText model_info_json(const ServedModel& served, const ShowPath& show);

/// The body of /api/adapters.
JsonText adapters_json();

}  // namespace godwit::server::ai00
