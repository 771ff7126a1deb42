#include "server/ai00/routes.hpp"

#include <fmt/format.h>

#include "server/ai00/admin/listing.hpp"
#include "server/ai00/admin/routes.hpp"
#include "server/ai00/endpoints.hpp"
#include "server/ai00/model_info.hpp"
#include "server/core/handlers.hpp"
#include "server/core/model_list.hpp"
#include "server/core/streaming.hpp"

namespace godwit::server::ai00 {
namespace {

/// The paths are relative to /api/oai.
constexpr Endpoint kEndpoints[] = {{"chat/completions", read_chat},
                                   {"completions", read_completion},
                                   {"chooses", read_chooses},
                                   {"states", read_states},
                                   {"embeds", read_embeds, Task::Embedding},
                                   {"embeddings", read_embeddings, Task::Embedding}};

JsonText name_models(const http::Request& request, Services& services) {
  Items models;
  for (const ListedModel& listed : list_models(request, services))
    models.push_back(object({{"object", "models"}, {"id", listed.id()}}));
  return object({{"data", models}});
}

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
  const http::Route::Guard guard = services.api_key_guard();

  for (const std::string base : {"/api/oai/", "/api/oai/v1/"}) {
    for (const Endpoint& endpoint : kEndpoints) {
      const auto handle = [&endpoint, &services](const http::ExchangePtr& exchange) {
        const Document body = parse_body(exchange->request(), services.settings.limits);
        // ai00 ignores `model`, so its clients may send anything.
        const Field model = body.root()["model"];
        const CallContext context =
            services.context(exchange->request(), model.is_string() ? model.string() : "",
                             ModelRegistry::IfUnknown::TakeDefault, endpoint.task);
        pass_over_unknown_fields(body.root());
        report_ignored(body.ignored(), *exchange);
        run_call(exchange, endpoint.read(body.root(), context), context, services.metrics);
      };
      router.add({"POST", base + endpoint.path, waiting_for_model(handle, services), guard});
    }
    router.add(plain_route("GET", base + "models", name_models, services));
  }
  const auto adapters = [](const http::Request&, Services&) { return adapters_json(); };
  router.add(plain_route("GET", "/api/adapters", adapters, services));

  // A browser cannot send a key and a token together, so an administrator needs no key for these.
  const auto key_or_token = [&services, guard](const http::Request& request) {
    if (services.admin_gate.refusal(request)) guard(request);
  };
  const auto info = [&services](const http::Request& request) {
    return http::Response{
        200, model_info_json(*services.models.find().served, paths_for(request, services)).text()};
  };
  const auto list = [&services,
                     listing = std::make_shared<CachedListing>(services.settings.admin.model_root)](
                        const http::Request& request) {
    return http::Response{200, listing->list(paths_for(request, services)).text()};
  };
  const auto state = [&services](const http::ExchangePtr& exchange) {
    send_model_state(exchange, services.models, paths_for(exchange->request(), services));
  };
  router.add(
      {"GET", "/api/models/info", waiting_for_model(http::at_once(info), services), key_or_token});
  router.add({"GET", "/api/models/list", http::at_once(list), key_or_token});
  router.add({"GET", "/api/models/state", state, key_or_token});

  add_token_route(router, services);
  add_model_routes(router, services);
  add_pull_route(router, services);
  add_file_routes(router, services);
  router.explain("/api", explain);
  router.explain("/admin", explain);
}

}  // namespace godwit::server::ai00
