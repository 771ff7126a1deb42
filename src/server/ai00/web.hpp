#pragma once

#include "server/core/settings.hpp"
#include "server/http/router.hpp"

namespace godwit::server::ai00 {

/// Unpacks the web UI and its plugins into assets/temp, and serves that folder at /. An archive
/// that cannot be unpacked is left out, with a warning.
/// Returns whether it serves one.
bool add_web_ui(http::Router& router, const Settings& settings);

}  // namespace godwit::server::ai00
