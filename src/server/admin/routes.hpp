#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/admin/gate.hpp"
#include "server/http/router.hpp"
#include "server/json.hpp"
#include "server/model_host.hpp"

namespace godwit::server::admin {

/// What the admin routes share. The settings and the host outlive the router.
struct Context {
  const Settings& settings;
  ModelHost& host;
  Warn warn;
  std::shared_ptr<const Gate> gate;

  /// A route for administrators only.
  [[nodiscard]] http::Route route(std::string method, std::string path,
                                  http::Route::Handler handler) const;
};

/// As ai00 does, this refuses a body that is not declared to be JSON.
Document parse_body(const http::Request& request, const Limits& limits);

void add_token_route(http::Router& router, const Context& context);
void add_model_routes(http::Router& router, const Context& context);
void add_file_routes(http::Router& router, const Context& context);

}  // namespace godwit::server::admin
