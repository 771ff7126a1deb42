#pragma once

#include "server/admin/gate.hpp"
#include "server/http/router.hpp"
#include "server/model_host.hpp"
#include "server/pump.hpp"

namespace godwit::server::ai00 {

/// Adds ai00_server's API: /api behind the guard `inference`, and /admin behind the gate.
/// The settings, the host and the pump must outlive the router.
void add_routes(http::Router& router, const Settings& settings, ModelHost& host, const Pump& pump,
                const http::Route::Guard& inference, std::shared_ptr<const admin::Gate> gate,
                const Warn& warn);

}  // namespace godwit::server::ai00
