#include "server/ai00/routes.hpp"

#include <fmt/format.h>

#include "server/ai00/admin/listing.hpp"
#include "server/ai00/admin/routes.hpp"
#include "server/ai00/endpoints.hpp"
#include "server/ai00/model_info.hpp"
#include "server/core/streaming.hpp"

namespace godwit::server::ai00 {
namespace {

/// The paths are relative to /api/oai.
constexpr Endpoint kEndpoints[] = {
    {"chat/completions", read_chat}, {"completions", read_completion},
    {"chooses", read_chooses},       {"states", read_states},
    {"embeds", read_embeds},         {"embeddings", read_embeddings}};

/// Only an administrator sees where the server's files are.
ShowPath paths_for(const http::Request& request, const Services& services) {
  return [&services,
          whole = !services.admin_gate.refusal(request)](const std::filesystem::path& path) {
    return (whole ? path : public_path(services.settings.admin.model_root, path)).string();
  };
}

/// As in ai00, each event is a JSON string that holds JSON. With no model, a comment keeps the
/// stream open.
void send_model_state(const http::ExchangePtr& exchange, const ModelRegistry& models,
                      const ShowPath& show) {
  if (exchange->draining()) return exchange->end("");
  const std::shared_ptr<ServedModel> served = models.peek();
  exchange->write(
      served ? fmt::format("data:{}\n\n", JsonText(model_info_json(*served, show).text()).text())
             : ":\n\n",
      [exchange, &models, show] {
        exchange->after(std::chrono::milliseconds(500),
                        [exchange, &models, show] { send_model_state(exchange, models, show); });
      });
}

}  // namespace

void add_routes(http::Router& router, Services& services) {
  const ModelRegistry& models = services.models;
  const http::Route::Guard guard = services.api_key_guard();
  const auto get = [&](std::string path, const std::function<JsonText()>& body) {
    const auto respond = [body](const http::Request&) {
      return http::Response{200, body().text()};
    };
    router.add({"GET", std::move(path), http::at_once(respond), guard});
  };

  for (const std::string base : {"/api/oai/", "/api/oai/v1/"}) {
    for (const Endpoint& endpoint : kEndpoints) {
      const auto handle = [&endpoint, &services](const http::ExchangePtr& exchange) {
        const Document body = parse_body(exchange->request(), services.settings.limits);
        const CallContext context = services.context(exchange->request());  // ai00 ignores `model`.
        run_call(exchange, endpoint.read(body.root(), context), context, services.metrics);
      };
      router.add({"POST", base + endpoint.path, handle, guard});
    }
    get(base + "models", [&models] {
      const JsonText model = object({{"object", "models"}, {"id", models.find()->model().name()}});
      return object({{"data", array({model})}});
    });
  }
  get("/api/adapters", adapters_json);

  // A browser cannot send a key and a token together, so an administrator needs no key for these.
  const auto key_or_token = [&services, guard](const http::Request& request) {
    if (services.admin_gate.refusal(request)) guard(request);
  };
  const auto info = [&services](const http::Request& request) {
    return http::Response{
        200, model_info_json(*services.models.find(), paths_for(request, services)).text()};
  };
  const auto list = [&services,
                     listing = std::make_shared<CachedListing>(services.settings.admin.model_root)](
                        const http::Request& request) {
    return http::Response{200, listing->list(paths_for(request, services)).text()};
  };
  const auto state = [&services](const http::ExchangePtr& exchange) {
    send_model_state(exchange, services.models, paths_for(exchange->request(), services));
  };
  router.add({"GET", "/api/models/info", http::at_once(info), key_or_token});
  router.add({"GET", "/api/models/list", http::at_once(list), key_or_token});
  router.add({"GET", "/api/models/state", state, key_or_token});

  add_token_route(router, services);
  add_model_routes(router, services);
  add_file_routes(router, services);
  router.explain("/api", explain);
  router.explain("/admin", explain);
}

}  // namespace godwit::server::ai00
