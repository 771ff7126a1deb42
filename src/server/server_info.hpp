#pragma once

#include "server/admin/gate.hpp"
#include "server/http/router.hpp"
#include "server/model_host.hpp"

namespace godwit::server {

/// Adds /server_info, which tells a client what it can offer. The host must outlive the router.
void add_server_info(http::Router& router, const ModelHost& host,
                     std::shared_ptr<const admin::Gate> gate, const http::Route::Guard& guard);

}  // namespace godwit::server
