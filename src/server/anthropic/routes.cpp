#include "server/anthropic/routes.hpp"

#include "server/anthropic/message_writer.hpp"
#include "server/anthropic/messages.hpp"
#include "server/core/handlers.hpp"

namespace godwit::server::anthropic {
namespace {

constexpr std::string_view kModelPath = "/v1/models/";

JsonText describe_model(const std::string& name, const ServerLimits& limits) {
  return object({{"type", "model"},
                 {"id", name},
                 {"display_name", name},
                 {"created_at", rfc3339_time(model_time())},
                 {"lifecycle", "active"},
                 {"max_input_tokens", limits.prompt_tokens},
                 {"max_tokens", limits.max_tokens}});
}

JsonText list_models(const http::Request& /*request*/, Services& services) {
  const std::string name = services.models.find()->model().name();
  return object({{"data", array({describe_model(name, services.settings.limits)})},
                 {"has_more", false},
                 {"first_id", name},
                 {"last_id", name}});
}

JsonText get_model(const http::Request& request, Services& services) {
  const auto served = services.models.find(request.path.substr(kModelPath.size()));
  return describe_model(served->model().name(), services.settings.limits);
}

}  // namespace

void add_routes(http::Router& router, Services& services) {
  for (const std::string path : {"/v1/messages", "/messages"}) {
    router.add(call_route(path, read_messages, services));
    router.add(query_route(path + "/count_tokens", count_tokens, services));
    router.lack("*", path + "/batches*", "send each request to /v1/messages");
    router.explain(path, explain);
  }
  router.lack("*", "/v1/complete", "use /v1/messages");
  router.lack("*", "/v1/skills*", "it hosts no tools");
  for (http::Route route :
       {plain_route("GET", "/v1/models", list_models, services),
        plain_route("GET", std::string(kModelPath) + '*', get_model, services)}) {
    route.needs_header = "anthropic-version";
    router.add(std::move(route));
  }
}

}  // namespace godwit::server::anthropic
