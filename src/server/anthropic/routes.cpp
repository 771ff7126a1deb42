#include "server/anthropic/routes.hpp"

#include "server/anthropic/message_writer.hpp"
#include "server/anthropic/messages.hpp"
#include "server/core/handlers.hpp"
#include "server/core/model_list.hpp"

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

JsonText get_models(const http::Request& request, Services& services) {
  const std::vector<ListedModel> listed = list_models(request, services);
  Items models;
  for (const ListedModel& model : listed)
    models.push_back(describe_model(model.id(), services.settings.limits));
  return object({{"data", models},
                 {"has_more", false},
                 {"first_id", listed.front().id()},
                 {"last_id", listed.back().id()}});
}

JsonText get_model(const http::Request& request, Services& services) {
  return describe_model(find_listed(request, services, request.path.substr(kModelPath.size())).id(),
                        services.settings.limits);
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
       {plain_route("GET", "/v1/models", get_models, services),
        plain_route("GET", std::string(kModelPath) + '*', get_model, services)}) {
    route.needs_header = "anthropic-version";
    router.add(std::move(route));
  }
}

}  // namespace godwit::server::anthropic
