#include "server/server.hpp"

#include <array>

#include <spdlog/spdlog.h>

#include "base/error.hpp"
#include "base/system.hpp"
#include "server/ai00/routes.hpp"
#include "server/ai00/schemas.hpp"
#include "server/ai00/web.hpp"
#include "server/anthropic/routes.hpp"
#include "server/anthropic/schemas.hpp"
#include "server/core/log.hpp"
#include "server/http/server.hpp"
#include "server/ollama/routes.hpp"
#include "server/ollama/schemas.hpp"
#include "server/openai/routes.hpp"
#include "server/openai/schemas.hpp"
#include "server/page.hpp"
#include "server/status_routes.hpp"

namespace godwit::server {
namespace {

/// The number of connections wanted, or as many as the limit on open files allows.
int possible_connections(int wanted) {
  constexpr std::int64_t kOtherFiles = 128 + http::ConnectionLimits::kSurplusConnections;
  const std::int64_t room = raise_open_file_limit(wanted + kOtherFiles) - kOtherFiles;
  if (room >= wanted) return wanted;
  const int possible = static_cast<int>(std::max<std::int64_t>(room, 1));
  spdlog::warn("The limit on open files allows {} connections, not {}. Raise it with ulimit -n.",
               possible, wanted);
  return possible;
}

/// A server that cannot read its data folder still serves, unless it is to keep responses there.
void open_data_folder(Services& services) try {
  if (services.settings.keep_responses) services.database.create();
  services.states.remove_orphans();
  const AdminSettings& admin = services.settings.admin;
  if (admin.force_pass || !admin.app_keys.empty()) services.downloads.offer_earlier();
} catch (const http::Refusal& refusal) {
  if (services.settings.keep_responses)
    fail(ErrorCode::Io, "cannot keep responses in {}: {}", services.database.folder().string(),
         refusal.what());
  spdlog::warn("Stored states are not available: {}", refusal.what());
}

}  // namespace

struct Server::Parts {
  explicit Parts(Settings settings) : services(std::move(settings)), http(start(), options()) {}

  http::Router start() {
    open_data_folder(services);
    return routes();
  }

  http::Router routes() {
    http::Router router;
    add_status_routes(router, services);
    anthropic::add_routes(router, services);
    openai::add_routes(router, services);
    ollama::add_routes(router, services);
    ai00::add_routes(router, services);
    if (!ai00::add_web_ui(router, services.settings)) add_page(router);
    schema::add_openapi_routes(
        router,
        std::array{openai::describe_api(), openai::describe_state_api(), anthropic::describe_api(),
                   ollama::describe_api(), ai00::describe_api()});
    return router;
  }

  http::ServerOptions options() {
    const Settings& settings = services.settings;
    const ListenSettings& listen = settings.listen;
    http::ServerOptions result{
        .ip = listen.ip, .port = listen.port, .limits = settings.limits.http};
    if (listen.tls) result.tls = {listen.certificate, listen.private_key};
    result.limits.connections = possible_connections(result.limits.connections);
    result.allowed = listen.allowed;
    // A page cannot use a key that it does not have.
    if (!listen.api_keys.empty()) result.allowed.origins = {http::kAny};
    result.log = log_access;
    result.observe = [this](const http::Route* route, int status, const http::Refusal* refusal) {
      const std::string name = route != nullptr ? route->path : "other";
      services.metrics.count_response(name, status);
      if (refusal == nullptr) return;
      if (status == 500) spdlog::error("A request to {} failed: {}", name, refusal->what());
      // A browser does not show these to the page.
      const bool hidden =
          refusal->code() == http::kOriginRefused || refusal->code() == http::kHostRefused;
      if (hidden) spdlog::warn("A request was refused: {}", refusal->what());
    };
    return result;
  }

  Services services;
  http::Server http;  ///< Last, so that it stops before what it uses.
};

Server::Server(Settings settings, const ModelRegistry::Done& loaded)
    : parts_(std::make_unique<Parts>(std::move(settings))) {
  const std::string url = parts_->http.url();
  spdlog::info("Listening on {}", url);
  const bool is_local =
      url.find("//127.") != std::string::npos || url.find("[::1]") != std::string::npos;
  if (!is_local && parts_->services.settings.listen.api_keys.empty())
    spdlog::warn(
        "Anyone who can reach this address can use the model. Add --api-key to prevent that.");
  if (const ListenSettings& listen = parts_->services.settings.listen;
      listen.tls && listen.private_key == ListenSettings().private_key) {
    spdlog::warn(
        "The private key is {}. ai00 comes with a published one of that name, which "
        "protects nothing. Name your own with listen.private_key.",
        listen.private_key.string());
  }
  Services& services = parts_->services;
  const ModelSettings first = services.models.catalog().default_model()->settings;
  const auto load = [&services, first, loaded] { services.models.load(first, loaded); };
  // A download within the load would hold up the other models' loads.
  const bool fetches_first = services.models.catalog().has_several() && needs_download(first);
  fetches_first ? services.downloads.fetch(first, load) : load();
  for (const ModelSettings& model : services.settings.further_models)
    services.downloads.fetch(model);
}

Server::~Server() = default;

std::string Server::url() const { return parts_->http.url(); }

int Server::drain() { return parts_->http.drain(); }

}  // namespace godwit::server
