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

/// As in ai00, each event is a JSON string that holds JSON. With no model, a comment keeps the
/// stream open.
void send_model_state(const http::ExchangePtr& exchange, const ModelRegistry& models) {
  if (exchange->draining()) return exchange->end("");
  const std::shared_ptr<ServedModel> served = models.peek();
  exchange->write(served
                      ? fmt::format("data:{}\n\n", JsonText(model_info_json(*served).text()).text())
                      : ":\n\n",
                  [exchange, &models] {
                    exchange->after(std::chrono::milliseconds(500),
                                    [exchange, &models] { send_model_state(exchange, models); });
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
  get("/api/models/info", [&models] { return model_info_json(*models.find()); });
  get("/api/models/list", [listing = std::make_shared<CachedListing>(
                               services.settings.admin.model_root)] { return listing->list(); });
  router.add({"GET", "/api/models/state",
              [&models](const http::ExchangePtr& exchange) { send_model_state(exchange, models); },
              guard});

  add_token_route(router, services);
  add_model_routes(router, services);
  add_file_routes(router, services);
  router.explain("/api", explain);
  router.explain("/admin", explain);
}

}  // namespace godwit::server::ai00
