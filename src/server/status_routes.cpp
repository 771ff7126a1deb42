#include "server/status_routes.hpp"

#include "server/core/handlers.hpp"
#include "text/template_choice.hpp"

namespace godwit::server {
namespace {

JsonText describe(const ServedModel& served) {
  const Model& model = served.model();
  const ModelInfo& info = model.info();
  const DeviceInfo& device = model.device();
  Items states;
  for (const NamedState& state : served.states()->pinned())
    states.push_back(object({{"id", state.id}, {"name", state.name}}));
  return object({{"id", model.name()},
                 {"version", info.version},
                 {"layers", info.layers},
                 {"width", info.width},
                 {"vocabulary", info.vocabulary},
                 {"chat_template", template_name(model.chat_template())},
                 {"reasons", model.chat_template().reasons},
                 {"states", states},
                 {"device", object({{"id", device.id},
                                    {"name", device.name},
                                    {"features", device.features},
                                    {"memory", device.memory}})}});
}

const char* name_of(AdminAccess access) {
  if (access == AdminAccess::Open) return "open";
  return access == AdminAccess::Token ? "token" : "closed";
}

}  // namespace

void add_status_routes(http::Router& router, Services& services) {
  const auto health = [&services](const http::Request&) {
    services.models.check_ready();
    return http::Response{.body = object({{"status", "ok"}}).text()};
  };
  const auto metrics = [&services](const http::Request&) {
    return http::Response{
        .body = services.metrics.report(services.models.stats(), services.queue.used()),
        .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  };
  const auto server_info = [&services](const http::Request& request) {
    const std::shared_ptr<ServedModel> served =
        request.parameter("model") ? services.context(request).served : services.models.peek();
    const JsonText info = object({{"version", GODWIT_VERSION},
                                  {"model", served ? describe(*served) : JsonText()},
                                  {"admin", name_of(services.admin_gate.access(request))}});
    return http::Response{.body = info.text()};
  };
  // Probes need no key, and are answered however busy the workers are.
  router.add({.method = "GET", .path = "/health", .handler = http::at_once(health), .quick = true});
  router.add(
      {.method = "GET", .path = "/metrics", .handler = http::at_once(metrics), .quick = true});
  router.add({"GET", "/server_info", waiting_for_model(http::at_once(server_info), services),
              services.api_key_guard()});
}

}  // namespace godwit::server
