#pragma once

#include "server/http/router.hpp"
#include "server/model_host.hpp"
#include "server/pump.hpp"

namespace godwit::server::ai00 {

/// Adds all that ai00_server answers: /api, behind the guard `inference`; /admin; and the web UI.
/// The settings, the host and the pump must outlive the router.
void add_routes(http::Router& router, const Settings& settings, ModelHost& host, const Pump& pump,
                const http::Route::Guard& inference, const Warn& warn);

}  // namespace godwit::server::ai00
