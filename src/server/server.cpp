#include "server/server.hpp"

#include <fmt/core.h>

#include "base/system.hpp"
#include "server/ai00/routes.hpp"
#include "server/ai00/web.hpp"
#include "server/api_keys.hpp"
#include "server/http/server.hpp"
#include "server/metrics.hpp"
#include "server/openai/call.hpp"
#include "server/openai/routes.hpp"
#include "server/openapi.hpp"
#include "server/page.hpp"
#include "server/server_info.hpp"

namespace godwit::server {
namespace {

/// As many as were asked for, if the process may open enough files.
int possible_connections(int wanted, const ModelHost::Log& log) {
  constexpr std::int64_t kOtherFiles = 128 + http::Limits::kSurplusConnections;
  const std::int64_t room = raise_open_file_limit(wanted + kOtherFiles) - kOtherFiles;
  if (room >= wanted) return wanted;
  const int possible = static_cast<int>(std::max<std::int64_t>(room, 1));
  log(fmt::format("The limit on open files allows {} connections, not {}. Raise it with ulimit -n.",
                  possible, wanted));
  return possible;
}

/// These need no key, and answer however busy the workers are.
void add_status_routes(http::Router& router, const ModelHost& host, const Metrics& metrics) {
  const auto add = [&](const char* path, const std::function<http::Response()>& answer) {
    const auto handle = [answer](const http::ExchangePtr& exchange) {
      exchange->respond(answer());
    };
    router.add({.method = "GET", .path = path, .handler = handle, .quick = true});
  };
  add("/health", [&host] {
    std::ignore = host.current();
    return http::Response{.body = R"({"status":"ok"})"};
  });
  add("/metrics", [&host, &metrics] {
    const std::shared_ptr<ServedModel> served = host.peek();
    return http::Response{
        .body = metrics.report(served ? std::optional(served->stats()) : std::nullopt),
        .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  });
}

}  // namespace

struct Server::Parts {
  Parts(Settings given, const ModelHost::Log& log)
      : settings(std::move(given)), host(settings.limits, log), http(routes(log), options(log)) {}

  http::Router routes(const ModelHost::Log& log) {
    http::Router router;
    const http::Route::Guard guard = require_api_key(settings.listen.api_keys);
    router.explain("", openai::explain);
    add_status_routes(router, host, metrics);
    openai::add_routes(router, {settings, host, pump, responses}, guard);
    const auto gate = std::make_shared<const admin::Gate>(settings.admin, log);
    ai00::add_routes(router, settings, host, pump, guard, gate, log);
    add_server_info(router, host, gate, guard);
    if (!ai00::add_web_ui(router, settings, log)) add_page(router);
    add_openapi_routes(router);
    return router;
  }

  http::ServerOptions options(const ModelHost::Log& log) {
    const ListenSettings& listen = settings.listen;
    http::ServerOptions result{
        .ip = listen.ip, .port = listen.port, .limits = settings.limits.http};
    if (listen.tls) result.tls = {listen.certificate, listen.private_key};
    result.limits.connections = possible_connections(result.limits.connections, log);
    result.observe = [this, log](const http::Route* route, int status,
                                 const http::Refusal* refusal) {
      const std::string name = route != nullptr ? route->path : "other";
      metrics.count_response(name, status);
      if (refusal != nullptr && status == 500)
        log(fmt::format("A request to {} failed: {}", name, refusal->what()));
    };
    return result;
  }

  Settings settings;
  Metrics metrics;
  Pump pump{settings.limits, metrics};
  openai::ResponseStore responses{settings.limits.response_bytes};
  ModelHost host;
  http::Server http;  ///< Last, so that it stops before what it uses.
};

Server::Server(Settings settings, const ModelHost::Log& log, ModelHost::Done loaded)
    : parts_(std::make_unique<Parts>(std::move(settings), log)) {
  const std::string url = parts_->http.url();
  log("Listening on " + url);
  const bool is_local =
      url.find("//127.") != std::string::npos || url.find("[::1]") != std::string::npos;
  if (!is_local && parts_->settings.listen.api_keys.empty())
    log("Anyone who can reach this address can use the model. Add --api-key to prevent that.");
  if (const ListenSettings& listen = parts_->settings.listen;
      listen.tls && listen.private_key == ListenSettings().private_key) {
    log(
        fmt::format("The private key is {}. ai00 comes with a published one of that name, which "
                    "protects nothing. Name your own with listen.private_key.",
                    listen.private_key.string()));
  }
  parts_->host.load(parts_->settings.model, std::move(loaded));
}

Server::~Server() = default;

void Server::drain() { parts_->http.drain(); }

}  // namespace godwit::server
