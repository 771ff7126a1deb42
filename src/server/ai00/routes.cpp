#include "server/ai00/routes.hpp"

#include <fmt/format.h>

#include "server/admin/listing.hpp"
#include "server/ai00/call.hpp"
#include "server/ai00/model_info.hpp"

namespace godwit::server::ai00 {
namespace {

constexpr std::pair<const char*, void (*)(const Call&)> kInference[] = {
    {"chat/completions", chat}, {"completions", complete}, {"chooses", choose},
    {"states", read_state},     {"embeds", embed_chunks},  {"embeddings", embed_layer}};

/// ai00 encodes each event twice. With no model, a comment keeps the stream open.
void send_model_state(const http::ExchangePtr& exchange, const ModelHost& host) {
  if (exchange->draining()) return exchange->end("");
  const std::shared_ptr<ServedModel> served = host.peek();
  exchange->write(
      served ? fmt::format("data:{}\n\n", json_string(model_info_json(*served))) : ":\n\n",
      [exchange, &host] {
        exchange->after(std::chrono::milliseconds(500),
                        [exchange, &host] { send_model_state(exchange, host); });
      });
}

}  // namespace

void add_routes(http::Router& router, const Settings& settings, ModelHost& host, const Pump& pump,
                const http::Route::Guard& inference, std::shared_ptr<const admin::Gate> gate,
                const Warn& warn) {
  const admin::Context context{settings, host, warn, std::move(gate)};
  const auto get = [&](std::string path, const std::function<std::string()>& body) {
    router.add({"GET", std::move(path),
                http::at_once([body](const http::Request&) { return http::Response{200, body()}; }),
                inference});
  };

  for (const std::string base : {"/api/oai/", "/api/oai/v1/"}) {
    for (const auto& route : kInference) {
      const auto handler = [context, &pump,
                            answer = route.second](const http::ExchangePtr& exchange) {
        const Document body = admin::parse_body(exchange->request(), context.settings.limits);
        answer({context, pump, exchange, context.host.current(), body.root()});
      };
      router.add({"POST", base + route.first, handler, inference});
    }
    get(base + "models", [&host] {
      return fmt::format(R"({{"data":[{{"object":"models","id":{}}}]}})",
                         json_string(host.current()->model().name()));
    });
  }
  get("/api/adapters", adapters_json);
  get("/api/models/info", [&host] { return model_info_json(*host.current()); });
  get("/api/models/list", [listing = std::make_shared<admin::RememberedListing>(
                               settings.admin.model_root)] { return listing->list(); });
  router.add({"GET", "/api/models/state",
              [&host](const http::ExchangePtr& exchange) { send_model_state(exchange, host); },
              inference});

  admin::add_token_route(router, context);
  admin::add_model_routes(router, context);
  admin::add_file_routes(router, context);
  router.explain("/api", error_json);
  router.explain("/admin", error_json);
}

}  // namespace godwit::server::ai00
